//! Stands in for a cloud database: a proxy in front of real MongoDB that introduces itself as the product does, and
//! refuses what the product's documentation says that it lacks.

mod profile;

use std::sync::{Arc, Mutex};

use mongodb::bson::{Document, doc};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

pub use self::profile::Profile;
use crate::{process::free_port, servers::LOOPBACK};

const OP_MSG: i32 = 2013;
/// The header, the flags and the kind of the first section.
const BODY_OFFSET: usize = 21;

/// One proxy.
pub struct StandIn {
    /// Where to connect, with `directConnection=true`: the host names in its replies are made up.
    pub port: u16,
    refused: Arc<Mutex<Vec<String>>>,
    _accepting: JoinSet<()>,
}

impl StandIn {
    /// Starts one in front of the loopback port `target`.
    pub async fn start(profile: Profile, target: u16) -> Self {
        let port = free_port(LOOPBACK);
        let listener = TcpListener::bind((LOOPBACK, port)).await.unwrap();
        let (refused, mut accepting) = (Arc::<Mutex<Vec<String>>>::default(), JoinSet::new());
        let log = refused.clone();
        accepting.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target, profile, log.clone()));
            }
        });
        Self { port, refused, _accepting: accepting }
    }

    /// The names of the commands that it has refused.
    pub fn refused(&self) -> Vec<String> {
        self.refused.lock().unwrap().clone()
    }
}

async fn relay(mut client: TcpStream, target: u16, profile: Profile, refused: Arc<Mutex<Vec<String>>>) -> Option<()> {
    let mut server = TcpStream::connect((LOOPBACK, target)).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    loop {
        let request = read(&mut client).await?;
        let mut command = body(&request);
        let name = command.keys().next()?.to_lowercase();
        let reply = if let Some((code, message)) = profile.refusal(&name, &command) {
            refused.lock().unwrap().push(name);
            reply_to(&request, &doc! {"ok": 0.0, "code": code, "errmsg": message})
        } else if let Some(answer) = profile.own_answer(&name) {
            reply_to(&request, &answer)
        } else {
            let is_changed =
                name == "create" && profile.ignores_storage_options() && command.remove("storageEngine").is_some();
            server
                .write_all(&if is_changed { message(&request[4..12], &command) } else { request.clone() })
                .await
                .ok()?;
            let reply = read(&mut server).await?;
            match name.as_str() {
                "hello" | "ismaster" | "buildinfo" | "serverstatus" => {
                    reply_to(&request, &profile.disguise(&name, body(&reply)))
                }
                _ => reply,
            }
        };
        client.write_all(&reply).await.ok()?;
    }
}

async fn read(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let length = stream.read_u32_le().await.ok()?;
    let mut message = length.to_le_bytes().to_vec();
    message.resize(length as usize, 0);
    stream.read_exact(&mut message[4..]).await.ok()?;
    Some(message)
}

fn body(message: &[u8]) -> Document {
    assert_eq!((&message[12..16], message[BODY_OFFSET - 1]), (&OP_MSG.to_le_bytes()[..], 0));
    Document::from_reader(&message[BODY_OFFSET..]).unwrap()
}

fn reply_to(request: &[u8], reply: &Document) -> Vec<u8> {
    message(&[&[0; 4], &request[4..8]].concat(), reply)
}

/// `ids` are the message's own and that of the request which it answers.
fn message(ids: &[u8], body: &Document) -> Vec<u8> {
    let body = body.to_vec().unwrap();
    [&((BODY_OFFSET + body.len()) as u32).to_le_bytes(), ids, &OP_MSG.to_le_bytes(), &[0; 5], &body].concat()
}
