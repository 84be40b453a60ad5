//! A TCP link between a worker and a server, to cut, silence or slow down.

use std::time::Duration;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinSet,
};

use crate::{process::free_port, servers::LOOPBACK};

/// What the link does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    /// It passes everything on.
    Open,
    /// It closes every connection.
    Cut,
    /// Its connections stay open and pass nothing on.
    Silent,
    /// It holds each of the server's answers for this long.
    Slow(Duration),
    /// It passes requests on, and closes a connection instead of passing on its answer.
    LosesReplies,
}

/// Forwards a loopback port to another.
pub struct Link {
    /// Where to connect.
    pub port: u16,
    condition: watch::Sender<Condition>,
    connections: watch::Receiver<usize>,
    _accepting: JoinSet<()>,
}

impl Link {
    /// An open link to the loopback port `target`.
    pub async fn to(target: u16) -> Self {
        let port = free_port(LOOPBACK);
        let listener = TcpListener::bind((LOOPBACK, port)).await.unwrap();
        let (condition, watched) = watch::channel(Condition::Open);
        let ((accepted, connections), mut accepting) = (watch::channel(0), JoinSet::new());
        accepting.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                accepted.send_modify(|count| *count += 1);
                tokio::spawn(relay(client, target, watched.clone()));
            }
        });
        Self { port, condition, connections, _accepting: accepting }
    }

    /// Its `host:port`.
    pub fn address(&self) -> String {
        format!("{LOOPBACK}:{}", self.port)
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        *self.connections.borrow()
    }

    /// Changes what it does, for open connections too.
    pub fn set(&self, condition: Condition) {
        self.condition.send_replace(condition);
    }
}

async fn relay(mut client: TcpStream, target: u16, mut condition: watch::Receiver<Condition>) -> Option<()> {
    let mut server = TcpStream::connect((LOOPBACK, target)).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let asking = pump(from_client, to_server, condition.clone(), false);
    let answering = pump(from_server, to_client, condition.clone(), true);
    tokio::select! {
        biased;
        _ = condition.wait_for(|&condition| condition == Condition::Cut) => None,
        ended = asking => ended,
        ended = answering => ended,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut condition: watch::Receiver<Condition>,
    answers: bool,
) -> Option<()> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        let count = from.read(&mut buffer).await.ok().filter(|&count| count > 0)?;
        let now = *condition.wait_for(|&condition| condition != Condition::Silent).await.ok()?;
        match now {
            Condition::Slow(delay) if answers => tokio::time::sleep(delay).await,
            Condition::LosesReplies if answers => return None,
            _ => {}
        }
        to.write_all(&buffer[..count]).await.ok()?;
    }
}
