//! Signing in without a secret, with tokens that expire while messages flow.

use std::{sync::Arc, time::Duration};

use auditorium_tests::{
    AnyRig, Azurite, Message, Mongo, Worker,
    brokers::{Broker, Postgres, ServiceBus, SqlServer, Sqs, StorageQueues},
    certificates,
    servers::LOOPBACK,
    stand_in::{Profile, StandIn},
    token_server::{CLIENT, LIFE, TokenServer},
    until, while_publishing,
};
use tokio::time::sleep;

use crate::transports::rig_on;

const DATABASES: &str = "https://ossrdbms-aad.database.windows.net";

/// Publishes until the first tokens, and the service account's token that they came from, have long expired.
async fn outlasts_its_tokens(rig: &AnyRig, worker: &Worker) {
    let mut count = 0;
    let round = async || {
        rig.publish(&Message::many(&format!("m{count}"), 10)).await;
        count += 10;
        sleep(Duration::from_millis(500)).await;
    };
    while_publishing(sleep(2 * LIFE), round).await;
    rig.drained(&[worker]).await;
    worker.api.wait_for(count).await;
    assert!(!worker.log().contains("hunter2") && !worker.log().contains("eyJ"));
}

async fn behind(profile: Profile, broker: Arc<dyn Broker>, mechanism: &str) -> (AnyRig, StandIn) {
    let rig = AnyRig::over(broker, None, Mongo::shared_replica_set().await).await;
    let stand_in = StandIn::start(profile, rig.mongo.port).await;
    stand_in.demand_tokens();
    let url = format!("mongodb://{LOOPBACK}:{}/{}?directConnection=true&{mechanism}", stand_in.port, rig.queue);
    (rig.with(&[("Database_ConnectionString", &url)]), stand_in)
}

#[tokio::test]
async fn a_workload_identity_opens_service_bus_blob_storage_and_azure_documentdb() {
    let (tokens, bus, blobs) =
        tokio::join!(TokenServer::start_on(LOOPBACK), ServiceBus::start(), Azurite::start_for_tokens("blob"));
    let bus = Arc::new(bus);
    let (rig, _database) = behind(Profile::Azure, bus.clone(), "authMechanism=MONGODB-OIDC").await;
    let (port, management) = (bus.stand_in().tls_port, bus.stand_in().https_port);
    let text = format!("Endpoint=sb://localhost:{port}/;Authentication=Managed Identity;ManagementPort={management}");
    let rig = rig.with(&tokens.workload_identity()).with(&[
        ("SSL_CERT_FILE", &certificates::shared().ca),
        ("ConnectionString", &text),
        ("Database_BodyStorageType", "Blob"),
        ("Database_BlobConnectionString", &blobs.url),
    ]);
    let worker = rig.spawn(&["--setup-and-run"], &[]).ready().await;
    outlasts_its_tokens(&rig, &worker).await;
    assert_eq!(worker.api.body(worker.api.all().await.row("m0-0")).await.unwrap(), br#"{"Crate":"m0-0"}"#);
    assert_eq!((bus.stand_in().count("expiredTokens").await, worker.metric("retries_total", &[]).await), (0, 0.0));
    for audience in ["https://servicebus.azure.net", "https://storage.azure.com", DATABASES] {
        assert!(tokens.issued(audience).len() >= 2, "{audience}");
    }

    let stranger = rig.spawn(&[], &[("AZURE_CLIENT_ID", "stranger")]);
    stranger.wait_for_metric("trouble", &["Database", "NoToken"], 1).await;
    assert!(stranger.log().contains("AADSTS700016: The application was not found.; check the identity's client id"));
}

#[tokio::test]
async fn a_service_principal_opens_sql_server() {
    let (tokens, (sql, rig)) = (TokenServer::start_on(LOOPBACK).await, rig_on(SqlServer::start().await).await);
    let principal = format!("Authentication=Active Directory Service Principal;User ID={CLIENT};Password=hunter2");
    let text = format!("{};{principal}", sql.settings(None)[1].1);
    let rig = rig.with(&tokens.workload_identity()[..2]).with(&[("ConnectionString", &text)]);
    let worker = rig.worker(&[]).await;
    outlasts_its_tokens(&rig, &worker).await;
    // Only a new connection needs a new token.
    sql.restart().await;
    rig.publish(&[Message::good("last")]).await;
    rig.drained(&[&worker]).await;
    assert!(tokens.issued("https://database.windows.net").len() >= 2 && !worker.log().contains("18456"));
}

#[tokio::test]
async fn a_managed_identity_opens_storage_queues() {
    let (tokens, queues) = tokio::join!(TokenServer::start_on(LOOPBACK), Azurite::start_for_tokens("queue"));
    let text = format!("QueueEndpoint={};Authentication=Managed Identity;ClientId={CLIENT}", queues.url);
    let (_, rig) = rig_on(StorageQueues::on(queues)).await;
    let rig = rig.with(&[("ConnectionString", &text), ("Transport_CaFile", &certificates::shared().ca)]);
    let worker = rig.worker(&tokens.managed_identity()).await;
    outlasts_its_tokens(&rig, &worker).await;
    assert_eq!(worker.metric("retries_total", &[]).await, 0.0);

    let without = rig.spawn(&[], &[]);
    without.wait_for_metric("trouble", &["Transport", "NoToken"], 1).await;
    assert!(without.log().contains("give the machine a managed identity"));
}

/// Azure checks a token where PostgreSQL checks a password. Here the newest token is made the password.
#[tokio::test]
async fn a_workload_identity_opens_postgresql() {
    let (tokens, (postgres, rig)) = (TokenServer::start_on(LOOPBACK).await, rig_on(Postgres::start().await).await);
    postgres.query("CREATE USER pod SUPERUSER", &[]).await;
    let text = format!("Host=localhost;Port={};Database=postgres;Username=pod;Authentication=Default", postgres.port);
    let rig = rig.with(&tokens.workload_identity()).with(&[("ConnectionString", &text)]);
    let mut distrustful = rig.spawn(&["--check"], &[]);
    assert!(!distrustful.exit().await.success() && distrustful.log().contains("UnknownIssuer"));

    let worker = rig.spawn(&[], &[("Transport_CaFile", &certificates::shared().ca)]);
    for round in 1..=2 {
        let before = tokens.issued(DATABASES).len();
        rig.publish(&Message::many(&format!("m{round}"), 10)).await;
        until("a new token to have been used", async || {
            let newest = tokens.issued(DATABASES).pop().unwrap_or_default();
            postgres.query(&format!("ALTER USER pod PASSWORD '{newest}'"), &[]).await;
            postgres.length(&rig.queue).await == 0
        })
        .await;
        assert!(round == 1 || tokens.issued(DATABASES).len() > before);
        sleep(LIFE / 2 * (2 - round)).await;
        postgres.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'pod'", &[]).await;
    }
    worker.api.wait_for(20).await;
}

#[tokio::test]
async fn an_iam_role_opens_amazon_documentdb_and_sqs() {
    let (tokens, sqs) = tokio::join!(TokenServer::start_on(LOOPBACK), Sqs::start());
    let (rig, _database) =
        behind(Profile::Amazon5, Arc::new(sqs), "authMechanism=MONGODB-AWS&authSource=%24external").await;
    let rig = rig.with(&[("ConnectionString", "Region=eu-west-1")]);
    let without = rig.spawn(&[], &[]);
    without.wait_for_metric("trouble", &["Database"], 1).await;
    drop(without);

    let worker = rig.worker(&tokens.iam_role()).await;
    outlasts_its_tokens(&rig, &worker).await;
    assert!(tokens.issued("aws").len() >= 2);
}
