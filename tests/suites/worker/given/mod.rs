//! The conformance suites on servers that the user gives, for `make conformance`.
//!
//! With none given, these tests take servers of their own in the same way, so that the command cannot rot.

mod client;
mod transport;

use std::{panic::AssertUnwindSafe, sync::Arc};

use auditorium_tests::{Message, Rig, brokers::Transport, process::scratch};
use futures::FutureExt;

use self::transport::GivenBroker;
use crate::{
    suite::{self, Finds},
    transports::conforms_as_far_as,
};

/// Only `make conformance` sets these, so no other test run can reach a user's server.
fn given(name: &str) -> Option<String> {
    std::env::var(format!("AUDITORIUM_GIVEN_{name}"))
        .ok()
        .map(|text| text.trim().to_owned())
        .filter(|it| !it.is_empty())
}

/// What workers need of the user's variables to trust those servers and to sign in.
fn inherited() -> Vec<(&'static str, String)> {
    let is_needed = |name: &str| ["AZURE_", "AWS_", "SSL_CERT_"].iter().any(|start| name.starts_with(start));
    let is_given = given("TRANSPORT").or(given("DATABASE")).is_some();
    std::env::vars().filter(|(name, _)| is_given && is_needed(name)).map(|(name, text)| (&*name.leak(), text)).collect()
}

/// Cleans up whether or not the suite passes.
async fn run(suite: impl Future<Output = ()>, clean_up: impl Future<Output = ()>) {
    let outcome = AssertUnwindSafe(suite).catch_unwind().await;
    clean_up.await;
    outcome.unwrap_or_else(|failure| std::panic::resume_unwind(failure));
}

#[tokio::test]
async fn the_transport_conforms() {
    let own = || ("LearningTransport".into(), scratch("queues").display().to_string());
    let (name, text) = given("TRANSPORT").zip(given("CONNECTION_STRING")).unwrap_or_else(own);
    let broker = Arc::new(GivenBroker::new(&name, &text));
    run(conforms_as_far_as(broker.clone(), broker.sends_anything), broker.clean_up()).await;
}

#[tokio::test]
async fn afterwards_only_the_queues_of_the_suite_are_gone() {
    for transport in [Transport::ServiceBus, Transport::SqlServer] {
        let server = transport.start().await;
        let settings = server.settings(None);
        let given = GivenBroker::new(&settings[0].1, &settings[1].1);
        for (broker, queue) in [(&*server, "theirs"), (&given, "ours")] {
            broker.declare(queue).await;
            broker.publish(queue, &[Message::good("m")]).await;
        }
        given.clean_up().await;
        server.declare("ours").await;
        assert_eq!((server.length("theirs").await, server.length("ours").await), (1, 0), "{transport:?}");
    }
}

#[tokio::test]
async fn the_database_conforms() {
    let mut rig = Rig::new().await.with_blobs().await;
    let (url, name) = (given("DATABASE").unwrap_or(rig.mongo.url() + "/other"), rig.database.name().to_owned());
    let database = mongodb::Client::with_uri_str(&url).await.expect("DATABASE is no MongoDB URL").database(&name);
    rig.database = database.clone();
    let variables = inherited();
    let rig = rig.with(&variables.iter().map(|(name, text)| (*name, &**text)).collect::<Vec<_>>());
    let rig = rig.with(&[("Database_ConnectionString", &url), ("Database_Name", &name)]);
    let suite = async {
        let mut worker = suite::run(&rig, "Worker", Finds::PartsOfWords).await;
        let connected = worker.events("connected to the database").remove(0);
        println!("the database {name} is on {}, with: {}", connected["product"], connected["capabilities"]);
        worker.stop().await;
        database.drop().await.unwrap();
        let finds =
            if connected["capabilities"].to_string().contains("text_index") { Finds::Words } else { Finds::Ids };
        suite::run(&rig, "Database", finds).await.stop().await;
    };
    run(suite, async { database.drop().await.unwrap() }).await;
}
