//! What is particular to PostgreSQL.

use auditorium_tests::{
    Message,
    brokers::{Broker, Postgres, Transport},
    certificates,
};
use mongodb::bson::doc;
use rustix::process::Signal;

#[tokio::test]
async fn it_conforms() {
    super::conforms(Transport::Postgres.start().await).await;
}

#[tokio::test]
async fn each_ssl_mode_checks_what_it_says_and_a_certificate_signs_in() {
    let (postgres, rig) = super::rig_on(Postgres::start().await).await;
    postgres.query("CREATE USER guest", &[]).await;
    postgres.query(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON \"{}\" TO guest", rig.queue), &[]).await;
    let certificates::Certificates { ca, client, .. } = certificates::shared();
    let usual = format!("Host=127.0.0.1;Port={};Database=postgres;Username=bus;Password=hunter2", postgres.port);
    // The server's certificate is not for 127.0.0.2, and `client` did not issue it.
    for (more, expected) in [
        (String::new(), "holds 0"),
        ("SSL Mode=Require".into(), "holds 0"),
        ("SSL Mode=VerifyCA".into(), "UnknownIssuer"),
        (format!("Root Certificate={client}"), "UnknownIssuer"),
        (format!("SSL Mode=VerifyCA;Root Certificate={ca};Host=127.0.0.2"), "holds 0"),
        (format!("SSL Mode=VerifyFull;Root Certificate={ca};Host=127.0.0.2"), "not valid for name"),
        ("Password=hunter3".into(), "password authentication failed"),
    ] {
        let mut check = rig.spawn(&["--check"], &[("ConnectionString", &format!("{usual};{more}"))]);
        check.exit().await;
        assert!(check.log().contains(expected) && !check.log().contains("hunter"), "{more}: {}", check.log());
    }

    let url = format!("postgresql://guest@127.0.0.1:{}/postgres?sslmode=verify-full", postgres.port);
    let settings = [("ConnectionString", &*url), ("Transport_CaFile", ca), ("Transport_ClientCertificateFile", client)];
    let worker = rig.worker(&settings).await;
    rig.publish(&[Message::good("m")]).await;
    worker.api.wait_for(1).await;
}

#[tokio::test]
async fn tables_are_made_as_endpoints_make_them_and_many_rows_share_a_transaction() {
    let (postgres, rig) = super::rig_on(Postgres::start().await).await;
    postgres.query("CREATE SCHEMA \"Bus\"", &[]).await;
    let elsewhere = format!("{};Queue Schema=Bus", postgres.settings(None)[1].1);
    let mut setups = [(); 3].map(|()| rig.spawn(&["--setup"], &[("ConnectionString", &elsewhere)]));
    for setup in &mut setups {
        assert!(setup.exit().await.success(), "{}", setup.log());
    }
    let columns = "SELECT string_agg(concat_ws(' ', column_name, udt_name, is_nullable), ', ' ORDER BY ordinal_position) \
                   FROM information_schema.columns \
                   WHERE table_schema = 'Bus' AND table_name = 'Particular.ServiceControl.Audit.Errors'";
    let expected = "id uuid NO, expires timestamp YES, headers text NO, body bytea YES, seq int4 NO";
    assert_eq!(postgres.query(columns, &[]).await[0].get::<_, &str>(0), expected);

    let to_no_queue = Message::good("astray").with("ServiceControl.Retry.UniqueMessageId", "r");
    rig.publish(&Message::many("m", 2001)).await;
    rig.publish(&[to_no_queue.with("ServiceControl.Retry.AcknowledgementQueue", "pg_catalog.pg_class")]).await;
    for (seq, offset) in [(1, "-1 minute"), (2, "1 hour")] {
        let expires = format!("now() AT TIME ZONE 'UTC' + interval '{offset}'");
        postgres.query(&format!("UPDATE \"{}\" SET expires = {expires} WHERE seq = {seq}", rig.queue), &[]).await;
    }
    let next_transaction = async || postgres.query("SELECT txid_current()", &[]).await[0].get::<_, i64>(0);
    let before = next_transaction().await;
    let address = format!("\"public\".\"{}\"", rig.queue);
    let settings = [
        ("ConnectionString", &*elsewhere),
        ("ServiceBus_AuditQueue", &address),
        ("TargetMessageIngestionRate", "5000"),
    ];
    let worker = rig.worker(&settings).await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(2001).await;
    assert_eq!(worker.metric("expired_messages_total", &[]).await, 1.0);
    assert!(next_transaction().await - before < 100);
}

#[tokio::test]
async fn large_rows_are_taken_a_few_at_a_time_and_a_stalled_worker_loses_its_hold() {
    let postgres = Transport::Postgres.start().await;
    let mongo = auditorium_tests::Mongo::start_on(auditorium_tests::servers::LOOPBACK).await;
    let rig = auditorium_tests::AnyRig::over(postgres, None, mongo.into()).await;
    let stalled = rig.worker(&[("Transport_Lease", "3s"), ("TargetMessageIngestionRate", "20000")]).await;
    rig.publish(&Message::many("small", 50)).await;
    stalled.api.wait_for(50).await;

    rig.mongo.fail("alwaysOn", doc! {"failCommands": ["insert"], "errorCode": 112}).await;
    let large: Vec<_> = Message::many("large", 100).into_iter().map(|it| it.with_body(vec![0; 3 << 20])).collect();
    rig.publish(&large).await;
    stalled.wait_for_metric("in_flight_bytes", &[], 3 << 20).await;
    assert!(stalled.process().peak_memory_mib() < 200);
    stalled.process().signal(Signal::STOP);
    rig.mongo.heal().await;
    rig.worker(&[]).await.api.wait_for(150).await;
}
