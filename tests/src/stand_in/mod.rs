//! Stands in for a cloud database: a proxy in front of real MongoDB that introduces itself as the product does, and
//! refuses what the product's documentation says that it lacks.

mod pipelines;
mod profile;
mod sign_in;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use mongodb::bson::{Document, doc};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

pub use self::profile::Profile;
use self::sign_in::SignIn;
use crate::{process::free_port, servers::LOOPBACK};

const OP_MSG: i32 = 2013;
/// The header, the flags and the kind of the first section.
const BODY_OFFSET: usize = 21;

/// One proxy.
pub struct StandIn {
    /// Where to connect, with `directConnection=true`: the host names in its replies are made up.
    pub port: u16,
    state: Arc<Mutex<State>>,
    _accepting: JoinSet<()>,
}

#[derive(Default)]
struct State {
    refused: Vec<String>,
    is_full: bool,
    demands_tokens: bool,
    /// The text that makes an insert of records fail as a whole, and the error's code.
    poison: Option<(&'static str, i32)>,
    largest_sort: usize,
    /// For each compressed collection, the size from which a document is compressed.
    compression_thresholds: HashMap<String, i32>,
}

impl State {
    fn refusal(&self, profile: Profile, name: &str, command: &Document, request: &[u8]) -> Option<(i32, &'static str)> {
        let writes = ["insert", "update", "findandmodify", "create", "createindexes"].contains(&name);
        let holds = |text: &str| request.windows(text.len()).any(|bytes| bytes == text.as_bytes());
        match self.poison {
            _ if self.is_full && writes => Some(profile.full_disk()),
            Some((text, code)) if command.get_str("insert").is_ok_and(|it| it == "messages") && holds(text) => {
                Some((code, "the command cannot be carried out"))
            }
            _ => profile.refusal(name, command),
        }
    }
}

impl StandIn {
    /// Starts one in front of the loopback port `target`.
    pub async fn start(profile: Profile, target: u16) -> Self {
        Self::start_on(LOOPBACK, profile, target).await
    }

    /// The same, with both on `ip`.
    pub async fn start_on(ip: &str, profile: Profile, target: u16) -> Self {
        let (port, target) = (free_port(ip), SocketAddr::new(ip.parse().unwrap(), target));
        let listener = TcpListener::bind((ip, port)).await.unwrap();
        let (state, mut accepting) = (Arc::<Mutex<State>>::default(), JoinSet::new());
        let shared = state.clone();
        accepting.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, target, profile, shared.clone()));
            }
        });
        Self { port, state, _accepting: accepting }
    }

    /// The names of the commands that it has refused.
    pub fn refused(&self) -> Vec<String> {
        self.state.lock().unwrap().refused.clone()
    }

    /// From now on, a new connection must sign in as the product's users do who have no password.
    pub fn demand_tokens(&self) {
        self.state.lock().unwrap().demands_tokens = true;
    }

    /// While it is full, it answers every write as the product does when it has no room.
    pub fn set_full(&self, is_full: bool) {
        self.state.lock().unwrap().is_full = is_full;
    }

    /// Fails every insert of records that holds `text` as a whole, with this code.
    pub fn refuse_inserts_with(&self, text: &'static str, code: i32) {
        self.state.lock().unwrap().poison = Some((text, code));
    }

    /// The most documents that one `find` has had to sort in memory, on a product that sorts so.
    pub fn largest_sort(&self) -> usize {
        self.state.lock().unwrap().largest_sort
    }

    /// The size from which Amazon DocumentDB 5.0 would compress a collection's documents, if it would at all.
    pub fn compression_threshold(&self, collection: &str) -> Option<i32> {
        self.state.lock().unwrap().compression_thresholds.get(collection).copied()
    }
}

async fn relay(mut client: TcpStream, target: SocketAddr, profile: Profile, state: Arc<Mutex<State>>) -> Option<()> {
    let mut server = TcpStream::connect(target).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let mut sign_in = state.lock().unwrap().demands_tokens.then(SignIn::default);
    loop {
        let request = read(&mut client).await?;
        let mut command = body(&request);
        let name = command.keys().next()?.to_lowercase();
        let refusal = state.lock().unwrap().refusal(profile, &name, &command, &request);
        let reply = if let Some(answer) = sign_in.as_mut().and_then(|it| it.answer(profile, &name, &command)) {
            reply_to(&request, &answer)
        } else if let Some((code, message)) = refusal {
            state.lock().unwrap().refused.push(name);
            reply_to(&request, &doc! {"ok": 0.0, "code": code, "errmsg": message})
        } else if let Some(answer) = profile.own_answer(&name) {
            reply_to(&request, &answer)
        } else {
            if name == "find" && command.contains_key("sort") && profile.sorts_in_memory() {
                let count =
                    doc! {"count": command.get("find"), "query": command.get("filter"), "$db": command.get("$db")};
                server.write_all(&message(&request[4..12], &count)).await.ok()?;
                let sorted = body(&read(&mut server).await?).get_i32("n").unwrap() as usize;
                let mut state = state.lock().unwrap();
                state.largest_sort = state.largest_sort.max(sorted);
            }
            if let Some((collection, threshold)) = profile::compression_threshold(&command) {
                state.lock().unwrap().compression_thresholds.insert(collection, threshold);
            }
            let is_changed = profile.rewrite(&name, &mut command);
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
