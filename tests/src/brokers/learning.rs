//! The Learning transport's files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use async_trait::async_trait;
use uuid::Uuid;

use super::{Broker, Raw, headers_json};
use crate::{Message, process::scratch};

/// A folder of queues.
pub struct Learning {
    /// The folder.
    pub root: PathBuf,
}

impl Learning {
    /// Makes a new one.
    pub fn start() -> Self {
        Self { root: scratch("learning") }
    }

    /// Writes a message's files, with the metadata in `folder` under the queue's.
    pub fn write(&self, queue: &str, folder: &str, metadata: &str, body: &[u8]) {
        let (id, queue) = (Uuid::new_v4(), self.root.join(queue));
        let draft = queue.join(format!(".bodies/{id}.tmp"));
        [".bodies", folder].iter().for_each(|folder| fs::create_dir_all(queue.join(folder)).unwrap());
        fs::write(queue.join(format!(".bodies/{id}.body.txt")), body).unwrap();
        fs::write(&draft, format!("\u{feff}{metadata}")).unwrap();
        fs::rename(draft, queue.join(folder).join(format!("{id}.metadata.txt"))).unwrap();
    }
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_file())).map(|entry| entry.path())
}

#[async_trait]
impl Broker for Learning {
    fn port(&self) -> Option<u16> {
        None
    }

    fn settings(&self, _: Option<u16>) -> Vec<(&'static str, String)> {
        vec![("TransportType", "LearningTransport".into()), ("ConnectionString", self.root.display().to_string())]
    }

    fn keeps_ids(&self) -> bool {
        false
    }

    async fn declare(&self, queue: &str) {
        fs::create_dir(self.root.join(queue)).unwrap();
    }

    async fn publish(&self, queue: &str, messages: &[Message]) {
        messages.iter().for_each(|message| self.write(queue, "", &headers_json(message), &message.body));
    }

    async fn publish_undecodable(&self, queue: &str, text: &str) {
        self.write(queue, "", "<headers/>", text.as_bytes());
    }

    async fn take(&self, queue: &str) -> Vec<Raw> {
        let queue = self.root.join(queue);
        let take = |metadata: PathBuf| {
            let name = metadata.file_name().unwrap().to_str().unwrap().replace(".metadata.", ".body.");
            let body = queue.join(".bodies").join(name);
            let text = fs::read_to_string(&metadata).unwrap().trim_start_matches('\u{feff}').into();
            let raw = Raw { text, body: fs::read(&body).unwrap() };
            fs::remove_file(metadata).and(fs::remove_file(body)).unwrap();
            raw
        };
        files(&queue).map(take).collect()
    }

    async fn length(&self, queue: &str) -> usize {
        let queue = self.root.join(queue);
        let held = fs::read_dir(queue.join(".pending")).into_iter().flatten().flatten();
        files(&queue).count() + held.flat_map(|folder| files(&folder.path())).count()
    }
}
