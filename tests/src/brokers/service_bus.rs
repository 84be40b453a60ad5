//! A Service Bus namespace, through the links of `fe2o3-amqp`, which the worker does not use.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::prelude::*;
use fe2o3_amqp::{
    Connection, Receiver, Sender, Session,
    connection::ConnectionHandle,
    link::receiver::CreditMode,
    sasl_profile::SaslProfile,
    session::SessionHandle,
    types::{
        messaging::{AmqpValue, ApplicationProperties, Body, Data, Message as Amqp, Properties},
        primitives::{SimpleValue, Value},
    },
};
use reqwest::Method;
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;
use url::Url;

use super::{Broker, Raw};
use crate::{Message, api::encode, certificates, insist, servers::ServiceBusStandIn};

type Sendable = Amqp<Body<Value>>;

/// The stand-in, or any namespace whose key has the right Manage.
pub struct ServiceBus {
    text: String,
    /// In lower case.
    keys: HashMap<String, String>,
    endpoint: Url,
    uses_tls: bool,
    http: reqwest::Client,
    stand_in: Option<ServiceBusStandIn>,
}

impl ServiceBus {
    /// Starts a stand-in.
    pub async fn start() -> Self {
        let stand_in = ServiceBusStandIn::start().await;
        let client = Self::at(&stand_in.plain("manage", stand_in.port));
        Self { stand_in: Some(stand_in), ..client }
    }

    /// The namespace of a connection string.
    pub fn at(text: &str) -> Self {
        let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        let keys: HashMap<_, String> =
            pairs.map(|(key, text)| (key.trim().to_lowercase(), text.trim().into())).collect();
        assert!(keys.contains_key("sharedaccesskey"), "the suite needs a SharedAccessKey with the right Manage");
        let http = reqwest::Client::builder().tls_backend_preconfigured(certificates::trusting_all()).no_proxy();
        Self {
            text: text.into(),
            endpoint: keys["endpoint"].parse().unwrap(),
            uses_tls: !keys.get("usedevelopmentemulator").is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
            keys,
            http: http.build().unwrap(),
            stand_in: None,
        }
    }

    /// Its stand-in.
    pub fn stand_in(&self) -> &ServiceBusStandIn {
        self.stand_in.as_ref().unwrap()
    }

    fn host(&self) -> &str {
        self.endpoint.host_str().unwrap()
    }

    /// One for the whole namespace, and for an hour.
    pub fn signature(&self) -> String {
        let (scope, expiry) = (encode(&format!("sb://{}/", self.host())), jsonwebtoken::get_current_timestamp() + 3600);
        let (name, key) = (&self.keys["sharedaccesskeyname"], BASE64_STANDARD.encode(&self.keys["sharedaccesskey"]));
        let signed = azure_core::hmac::hmac_sha256(&format!("{scope}\n{expiry}"), &key.into()).unwrap();
        format!("SharedAccessSignature sr={scope}&sig={}&se={expiry}&skn={name}", encode(&signed))
    }

    async fn manage(&self, method: Method, queue: &str, body: String) -> reqwest::Response {
        let (scheme, port) = if self.uses_tls { ("https", "443") } else { ("http", "5300") };
        let port = self.keys.get("managementport").map_or(port, String::as_str);
        let url = format!("{scheme}://{}:{port}/{queue}?api-version=2017-04", self.host());
        let request = || self.http.request(method.clone(), &url).header("authorization", self.signature());
        let request = || request().header("content-type", "application/atom+xml").body(body.clone());
        insist(|| async { Ok(request().send().await?) }).await
    }

    /// Creates a queue whose locks last `seconds`, and which gives up on a message after `deliveries`.
    pub async fn declare_with(&self, queue: &str, seconds: u32, deliveries: i32, is_partitioned: bool) {
        let entry = format!(
            r#"<entry xmlns="http://www.w3.org/2005/Atom"><content type="application/xml">
            <QueueDescription xmlns="http://schemas.microsoft.com/netservices/2010/10/servicebus/connect">
            <LockDuration>PT{seconds}S</LockDuration><MaxDeliveryCount>{deliveries}</MaxDeliveryCount>
            <EnablePartitioning>{is_partitioned}</EnablePartitioning></QueueDescription></content></entry>"#
        );
        self.manage(Method::PUT, queue, entry).await.error_for_status().unwrap();
    }

    /// The text of an element of a queue's description, such as `DeadLetterMessageCount`.
    pub async fn described(&self, queue: &str, element: &str) -> String {
        let xml = self.manage(Method::GET, queue, String::new()).await.text().await.unwrap();
        let (_, rest) = xml.split_once(&format!("{element}>")).unwrap_or_else(|| panic!("no {element} in {xml}"));
        rest.split('<').next().unwrap().into()
    }

    /// A session in which `queue` may be used.
    async fn open(&self, queue: &str) -> (SessionHandle<()>, ConnectionHandle<()>) {
        let port = self.endpoint.port().unwrap_or(if self.uses_tls { 5671 } else { 5672 });
        let socket = TcpStream::connect((self.host(), port)).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let builder = Connection::builder().container_id(crate::unique("endpoint")).hostname(self.host());
        let builder = builder.sasl_profile(SaslProfile::Anonymous);
        let mut connection = if self.uses_tls {
            let (tls, name) = (TlsConnector::from(Arc::new(certificates::trusting_all())), self.host().to_owned());
            builder.open_with_stream(tls.connect(name.try_into().unwrap(), socket).await.unwrap()).await.unwrap()
        } else {
            builder.open_with_stream(socket).await.unwrap()
        };
        let mut session = Session::begin(&mut connection).await.unwrap();
        let mut requests = Sender::attach(&mut session, "requests", "$cbs").await.unwrap();
        let replies = Receiver::builder().name("replies").source("$cbs").target("replies");
        let mut replies = replies.attach(&mut session).await.unwrap();
        let what = ApplicationProperties::builder().insert("operation", "put-token");
        let what = what.insert("type", "servicebus.windows.net:sastoken");
        let what = what.insert("name", format!("sb://{}/{queue}", self.host())).build();
        let id = Properties::builder().message_id(1_u64).reply_to("replies").build();
        let request = Amqp::builder().properties(id).application_properties(what).value(self.signature()).build();
        requests.send(request).await.unwrap();
        replies.recv::<Body<Value>>().await.unwrap();
        let _ = (requests.close().await, replies.close().await);
        (session, connection)
    }

    async fn send(&self, queue: &str, messages: Vec<Sendable>) {
        let (mut session, mut connection) = self.open(queue).await;
        let (mut sender, mut outcomes) = (Sender::attach(&mut session, "out", queue).await.unwrap(), Vec::new());
        for message in messages {
            outcomes.push(sender.send_batchable(message).await.unwrap());
        }
        for outcome in outcomes {
            outcome.await.unwrap().accepted_or_else(|refusal| refusal).unwrap();
        }
        let _ = (sender.close().await, session.end().await, connection.close().await);
    }

    /// Removes `most` messages, or fewer if none comes for `quiet`.
    async fn receive(&self, queue: &str, most: usize, quiet: Duration) -> Vec<Amqp<Body<Value>>> {
        let (mut session, mut connection) = self.open(queue).await;
        let receiver = Receiver::builder().name("in").source(queue).credit_mode(CreditMode::Auto(2000));
        let (mut receiver, mut taken, mut unsettled) = (receiver.attach(&mut session).await.unwrap(), vec![], vec![]);
        while taken.len() < most
            && let Ok(delivery) = timeout(quiet, receiver.recv::<Body<Value>>()).await
        {
            let (receipt, message) = delivery.unwrap().into_parts();
            taken.push(message);
            unsettled.push(receipt);
            if unsettled.len() == 200 {
                receiver.accept_all(std::mem::take(&mut unsettled)).await.unwrap();
            }
        }
        receiver.accept_all(unsettled).await.unwrap();
        let _ = (receiver.close().await, session.end().await, connection.close().await);
        taken
    }
}

fn amqp(message: &Message, body: Body<Value>) -> Sendable {
    let headers = message.headers.iter().map(|(name, text)| (name.clone(), text.as_str().into()));
    Amqp::builder()
        .properties(Properties::builder().message_id(message.native_id.clone()).build())
        .application_properties(ApplicationProperties(headers.collect()))
        .body(body)
        .build()
}

fn raw(message: Amqp<Body<Value>>) -> Raw {
    let header = |(name, value)| match value {
        SimpleValue::String(text) => (name, serde_json::Value::String(text)),
        other => panic!("{name} is {other:?}"),
    };
    let headers = message.application_properties.into_iter().flat_map(|properties| properties.0).map(header);
    let Body::Data(sections) = message.body else { panic!("the body is no data") };
    let body = sections.into_iter().flat_map(|Data(bytes)| bytes.into_vec()).collect();
    Raw { text: headers.collect::<serde_json::Value>().to_string(), body }
}

#[async_trait]
impl Broker for ServiceBus {
    fn port(&self) -> Option<u16> {
        self.stand_in.as_ref().map(|stand_in| stand_in.port)
    }

    fn settings(&self, port: Option<u16>) -> Vec<(&'static str, String)> {
        let text = port.map_or(self.text.clone(), |port| self.stand_in().plain("manage", port));
        vec![("TransportType", "NetStandardAzureServiceBus".into()), ("ConnectionString", text)]
    }

    fn keeps_ids(&self) -> bool {
        true
    }

    /// Its locks are short, so that tests need them renewed. Microsoft's emulator allows only 10 deliveries.
    async fn declare(&self, queue: &str) {
        let is_emulator = !self.uses_tls && self.stand_in.is_none();
        self.declare_with(queue, 9, if is_emulator { 10 } else { i32::MAX }, false).await;
    }

    async fn remove(&self, queue: &str) -> bool {
        let status = self.manage(Method::DELETE, queue, String::new()).await.status();
        status.is_success() || status == 404
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        let data = |message: &Message| Body::Data(vec![Data(message.body.clone().into())].into());
        self.send(queue, messages.iter().map(|message| amqp(message, data(message))).collect()).await;
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        self.send(queue, vec![amqp(&Message::good("undecodable"), Body::Value(AmqpValue(text.into())))]).await;
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        self.receive(queue, usize::MAX, Duration::from_secs(1)).await.into_iter().map(raw).collect()
    }

    async fn length(&self, queue: &str) -> usize {
        self.described(queue, "ActiveMessageCount").await.parse().unwrap()
    }

    async fn drain(&self, queue: &str, count: usize) {
        assert_eq!(self.receive(queue, count, Duration::from_mins(1)).await.len(), count);
    }
}
