//! What is particular to SQL Server.

use auditorium_tests::{
    Message,
    brokers::{Broker, SqlServer, Transport},
    certificates,
    servers::LOOPBACK,
    until,
    witness::Witness,
};

use super::{
    check,
    conformance::{stuck, take},
    rig_on, rig_with_own_database,
};

const LOGIN: &str = "Database=bus;UID=bus;PWD=hunter2";

#[tokio::test]
async fn it_conforms() {
    super::conforms(Transport::SqlServer.start().await).await;
}

#[tokio::test]
async fn microsofts_driver_sends_what_the_worker_receives_and_receives_what_it_sends() {
    let (sql, rig) = rig_on(SqlServer::start().await).await;
    let text = format!("Server={LOOPBACK},{};{LOGIN};TrustServerCertificate=yes", sql.stand_in().port);
    assert_eq!(super::serves_witness(&rig, Witness("sql_server.py", &text)).await.len(), 5);
}

#[tokio::test]
async fn each_way_to_name_and_to_check_a_server_does_what_it_says() {
    let (sql, rig) = rig_on(SqlServer::start().await).await;
    let (server, ca) = (sql.stand_in(), &*certificates::shared().ca);
    // The server's certificate is not for its further address.
    let (port, other) = (server.port, &server.ip);
    for (more, authority, expected) in [
        (String::new(), "", "set TrustServerCertificate=True"),
        (String::new(), ca, "holds 0"),
        ("Trust Server Certificate=yes".into(), "", "holds 0"),
        ("Encrypt=False".into(), "", "holds 0"),
        ("Encrypt=Strict".into(), ca, "holds 0"),
        ("Encrypt=Strict;TrustServerCertificate=True".into(), "", "UnknownIssuer"),
        (format!("Server={other},{port}"), ca, "not valid for name"),
        (format!("Server={other},{port};HostNameInCertificate=localhost"), ca, "holds 0"),
        (format!("Server={other}\\shop;Encrypt=no"), "", "holds 0"),
        (format!("Server={other}\\Lost,{port};Encrypt=no"), "", "holds 0"),
        (format!("Server={other}\\Lost"), "", "gave no port for Lost"),
        (format!("Server=tcp:{LOOPBACK},{}", server.gateway_port), ca, "holds 0"),
        (format!("Server={LOOPBACK},1;Failover Partner=(local),{port};MultiSubnetFailover=True"), ca, "holds 0"),
        ("PWD=hunter3".into(), ca, "error 18456"),
        ("Database=lost".into(), ca, "error 4060"),
        ("Integrated Security=SSPI".into(), ca, "Windows sign-in (Integrated Security) is not supported"),
    ] {
        let text = format!("Server={LOOPBACK},{port};{LOGIN};{more}");
        let printed = check(&rig, &text, &[("Transport_CaFile", authority)]).await;
        assert!(printed.contains(expected), "{more}: {printed}");
    }
    let printed = check(&rig, &sql.settings(None)[1].1, &[("Transport_ClientCertificateFile", ca)]).await;
    assert!(printed.contains("takes no client certificate"), "{printed}");
}

#[tokio::test]
async fn tables_are_made_as_endpoints_make_them_and_any_layout_in_any_place_is_used() {
    let (sql, rig) = rig_on(SqlServer::start().await).await;
    sql.query("CREATE SCHEMA [Ops]", &[]).await;
    let elsewhere = format!("{};Queue Schema=Ops", sql.settings(None)[1].1);
    let rig = rig.with(&[("ConnectionString", &elsewhere)]);
    for mut setup in [(); 3].map(|()| rig.spawn(&["--setup"], &[])) {
        assert!(setup.exit().await.success(), "{}", setup.log());
    }
    let columns = sql
        .query(
            "SELECT name FROM sys.columns WHERE object_id = OBJECT_ID(@P1)",
            &[&"[Ops].[Particular.ServiceControl.Audit.Errors]"],
        )
        .await;
    let mut columns: Vec<&str> = columns.iter().map(|row| row.get(0).unwrap()).collect();
    columns.sort_unstable();
    assert_eq!(columns.join(" "), "body correlationid expires headers id recoverable replytoaddress rowversion");

    let common =
        "Id uniqueidentifier NOT NULL, Expires datetime, Body varbinary(max), RowVersion bigint IDENTITY(1, 1)";
    let (old, new) = ("[Ops].[old]]one]", "[sales].[dbo].[error]");
    let further = "Recoverable bit NOT NULL, Headers varchar(max) NOT NULL, BodyString nvarchar(max)";
    sql.query(&format!("CREATE TABLE {old} ({further}, {common})"), &[]).await;
    sql.query(&format!("CREATE TABLE {new} (Headers nvarchar(max) NOT NULL, {common})"), &[]).await;
    for (id, minutes) in [("expired", -1), ("retried", 60)] {
        let message = Message::good(id)
            .with("NServiceBus.SqlServer.ForwardDestination", "elsewhere")
            .with("ServiceControl.Retry.UniqueMessageId", id)
            .with("ServiceControl.Retry.AcknowledgementQueue", "error@[dbo]@[Sales]");
        let values = "(NEWID(), 1, DATEADD(minute, @P1, GETUTCDATE()), @P2)";
        let insert = format!("INSERT INTO {old} (Id, Recoverable, Expires, Headers) VALUES {values}");
        sql.query(&insert, &[&minutes, &serde_json::to_string(&message.headers).unwrap()]).await;
    }

    sql.declare("primary").await;
    let worker =
        rig.worker(&[("ServiceBus_AuditQueue", "old]one"), ("ServiceControlQueueAddress", "primary@dbo")]).await;
    worker.api.wait_for(1).await;
    worker.wait_for_metric("expired_messages_total", &[], 1).await;
    assert!(!worker.api.all().await.row("retried").to_string().contains("ForwardDestination"));
    let acknowledged = format!("SELECT Headers FROM {new}");
    until("the retry's acknowledgement", async || sql.query(&acknowledged, &[]).await.len() == 1).await;
    let expiring = "SELECT Id FROM [primary] WHERE Expires > GETUTCDATE()";
    until("a report that expires", async || !sql.query(expiring, &[]).await.is_empty()).await;
    assert!(take(&rig, "primary", 1).await[0].header("EnclosedMessageTypes").starts_with("ServiceControl."));
}

#[tokio::test]
async fn no_transaction_comes_near_a_table_lock_and_rows_that_precede_an_error_are_not_trusted() {
    let (sql, rig) = rig_on(SqlServer::start().await).await;
    rig.publish(&Message::many("m", 6000)).await;
    for (number, statement) in [(1205, "DELETE"), (40197, "TRANSACTION")] {
        sql.query(&format!("EXEC stand_in @Fail = {number}, @On = '{statement}'"), &[]).await;
    }
    let worker = rig.worker(&[("MaximumConcurrencyLevel", "20000")]).await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(6000).await;
    assert_eq!(worker.metric("messages_received_total", &[]).await, 6000.0);
    assert!(worker.log().contains("error 1205") || worker.log().contains("error 40197"));
    // It counts each row twice: when it is locked, and when it is deleted.
    let most: i64 = sql.query("EXEC stand_in", &[]).await[0].get(0).unwrap();
    assert!((200..=1000).contains(&most), "{most}");
}

#[tokio::test]
async fn an_outage_keeps_no_transaction_open_for_long() {
    let (sql, rig) = rig_with_own_database(SqlServer::start().await).await;
    let worker = stuck(&rig, &[("AUDITORIUM_LONGEST_TRANSACTION_MS", "4000")]).await;
    let open = "SELECT backend_xid::text FROM pg_stat_activity WHERE backend_xid IS NOT NULL";
    let transactions =
        async || sql.stand_in().engine.query(open, &[]).await.into_iter().map(|row| row.get::<_, String>(0));
    let first: Vec<_> = transactions().await.collect();
    assert!(!first.is_empty());
    until("those to end", async || transactions().await.all(|id| !first.contains(&id))).await;
    assert_eq!(sql.length(&rig.queue).await, 10);
    rig.mongo.heal().await;
    rig.drained(&[&worker]).await;
    worker.api.wait_for(10).await;
}

#[tokio::test]
async fn a_low_cap_on_the_rate_keeps_no_transaction_open_for_long() {
    let (_sql, rig) = rig_on(SqlServer::start().await).await;
    rig.publish(&Message::many("m", 400)).await;
    let cap = [("Transport_MaxMessagesPerSecond", "4"), ("AUDITORIUM_LONGEST_TRANSACTION_MS", "10000")];
    let worker = rig.worker(&cap).await;
    worker.wait_for_metric("messages_received_total", &[], 80).await;
    assert!(!worker.log().contains("given back"), "{}", worker.log());
}

#[tokio::test]
async fn a_row_too_large_to_hold_is_stored_without_its_body_or_left_and_holds_up_nothing() {
    let (sql, rig) = rig_on(SqlServer::start().await).await;
    rig.publish(&[Message::good("huge"), Message::good("unusable").without("ProcessingEndpoint")]).await;
    let grow = format!("UPDATE \"bus.dbo\".\"{}\" SET body = convert_to(repeat('x', 33 << 20), 'UTF8')", rig.queue);
    sql.stand_in().engine.query(&grow, &[]).await;
    rig.publish(&[Message::good("large").with_body(vec![7; 9 << 20]), Message::good("small")]).await;

    let worker = rig.worker(&[("MaxBodySizeToStore", "10Mi")]).await;
    worker.api.wait_for(3).await;
    let all = worker.api.all().await;
    assert_eq!(all.row("huge")["body_size"], 33 << 20);
    assert!(worker.api.body(all.row("large")).await == Some(vec![7; 9 << 20]));
    worker.wait_for_metric("trouble", &["Queue", "TooLarge"], 1).await;
    until("only the failed import to be left", async || sql.length(&rig.queue).await == 1).await;

    sql.stand_in().engine.query(&format!("DELETE FROM \"bus.dbo\".\"{}\"", rig.queue), &[]).await;
    until("the warning to end", async || worker.metric("trouble", &["TooLarge"]).await == 0.0).await;
}
