//! One connection to a namespace, and the tokens that let its links stand.

use std::{io, sync::Arc, time::Duration};

use fe2o3_amqp_ws::WebSocketStream;
use rustls::pki_types::ServerName;
use secrecy::ExposeSecret;
use serde_amqp::Value;
use tokio::{
    net::TcpStream,
    sync::Mutex,
    time::{Instant, sleep_until},
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Namespace,
    amqp::{Connection, Socket, is_another_broker},
    error::in_time,
    node::Node,
    signer::Signer,
    throttle::Throttle,
};
use crate::{
    monitor::{Fault, Reason},
    net::entra::Token,
};

/// The least time between two attempts to renew a token.
const PAUSE: Duration = Duration::from_millis(500);

/// What all connections to a namespace share.
pub struct Endpoint {
    pub namespace: Namespace,
    pub signer: Signer,
    pub tls: TlsConnector,
    pub throttle: Throttle,
}

pub struct Client {
    pub connection: Connection,
    pub endpoint: Arc<Endpoint>,
    /// The node `$cbs`, between requests.
    tokens: Mutex<Option<Node>>,
}

/// Keeps the connection open and a queue's token fresh, for as long as it is held.
pub struct Access {
    pub client: Arc<Client>,
    _renewing: Option<AbortOnDropHandle<()>>,
}

impl Endpoint {
    pub async fn connect(self: &Arc<Self>) -> Result<Arc<Client>, Fault> {
        let Namespace { host, port, uses_websockets, .. } = &self.namespace;
        let socket = self.socket().await.map_err(|error| {
            let advice =
                if *uses_websockets { "" } else { "; if that port is blocked, add TransportType=AmqpWebSockets" };
            Fault::new(Reason::Unreachable, format_args!("cannot reach Service Bus at {host}:{port}: {error}{advice}"))
        })?;
        let connection = Connection::open(socket, host).await?;
        Ok(Arc::new(Client { connection, endpoint: self.clone(), tokens: Mutex::default() }))
    }

    async fn socket(&self) -> io::Result<Box<dyn Socket>> {
        let Namespace { host, port, uses_tls, uses_websockets, .. } = &self.namespace;
        let name = host.trim_matches(['[', ']']);
        let tcp = TcpStream::connect((name, *port)).await?;
        tcp.set_nodelay(true)?;
        let socket: Box<dyn Socket> = match uses_tls {
            true => {
                Box::new(self.tls.connect(ServerName::try_from(name.to_owned()).map_err(io::Error::other)?, tcp).await?)
            }
            false => Box::new(tcp),
        };
        if !uses_websockets {
            return Ok(socket);
        }
        let url = format!("{}://{host}:{port}/$servicebus/websocket/", if *uses_tls { "wss" } else { "ws" });
        Ok(Box::new(WebSocketStream::connect_with_stream(url, socket).await.map_err(io::Error::other)?))
    }
}

impl Client {
    /// Must come before any link to `queue`.
    pub async fn access(self: &Arc<Self>, queue: &str) -> Result<Access, Fault> {
        if is_another_broker() {
            return Ok(Access { client: self.clone(), _renewing: None });
        }
        let audience = self.endpoint.namespace.audience(queue);
        let token = self.endpoint.signer.token(&audience).await?;
        self.put(&audience, &token).await?;
        let renewing = tokio::spawn(self.clone().renew(audience, token));
        Ok(Access { client: self.clone(), _renewing: Some(AbortOnDropHandle::new(renewing)) })
    }

    /// If it fails for too long, the broker ends the links, and their owners report that.
    async fn renew(self: Arc<Self>, audience: String, mut token: Token) {
        loop {
            sleep_until(token.renew_at.max(Instant::now() + PAUSE)).await;
            if self.connection.has_ended() {
                return;
            }
            let renewal = async {
                let next = self.endpoint.signer.token(&audience).await?;
                self.put(&audience, &next).await.map(|()| next)
            };
            match in_time(renewal).await {
                Ok(next) => token = next,
                Err(fault) => {
                    tracing::debug!(audience, "cannot renew a token: {fault}");
                    token.renew_at = Instant::now() + 4 * PAUSE;
                }
            }
        }
    }

    async fn put(&self, audience: &str, token: &Token) -> Result<(), Fault> {
        let mut idle = self.tokens.lock().await;
        let mut node = match idle.take().and_then(|mut node| node.is_usable().then_some(node)) {
            Some(node) => node,
            None => Node::attach(&self.connection, "$cbs").await?,
        };
        let properties =
            [("operation", "put-token"), ("type", self.endpoint.signer.token_type().0), ("name", audience)];
        node.request(&properties, Value::String(token.secret.expose_secret().into())).await?;
        *idle = Some(node);
        Ok(())
    }
}
