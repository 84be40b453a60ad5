//! The places of bodies and segments, and a look into every byte that an instance has stored.

use std::collections::{BTreeMap, BTreeSet};

use auditorium_tests::{Azurite, Minio, Rig, until, worker::QUICK_TAKEOVER};
use futures::TryStreamExt;
use mongodb::bson::{RawDocumentBuf, doc};

const ZSTD_FRAME: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Where both bodies and segments go.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Database,
    Blob,
    S3,
}

impl Place {
    pub async fn rig(self) -> Rig {
        match self {
            Self::Database => Rig::new().await,
            Self::Blob => Rig::new().await.with_blobs().await.with(&[("Archive_Type", "Blob")]),
            Self::S3 => Rig::new().await.with_s3().await.with(&[("Archive_Type", "S3")]),
        }
    }

    /// The content of each object outside the database. Nothing may be deleting any.
    pub async fn objects(self, rig: &Rig) -> BTreeMap<String, Vec<u8>> {
        let (container, mut objects) = (rig.database.name(), BTreeMap::new());
        if self == Self::Blob {
            for name in Azurite::shared().await.blobs(container).await {
                objects.insert(name.clone(), Azurite::shared().await.get(container, &name).await);
            }
        } else if self == Self::S3 {
            for name in Minio::shared().await.objects(container).await {
                objects.insert(name.clone(), Minio::shared().await.get(container, &name).await);
            }
        }
        objects
    }

    /// The collections that have `word` anywhere, packed or not, and `bodies` and `segments` if such objects have.
    pub async fn holders_of(self, rig: &Rig, word: &str) -> Vec<String> {
        let mut stored = Vec::new();
        for collection in rig.database.list_collection_names().await.unwrap() {
            let all = rig.database.collection::<RawDocumentBuf>(&collection).find(doc! {}).await.unwrap();
            let mut documents: Vec<_> = all.try_collect().await.unwrap();
            stored.extend(documents.iter().map(|document| (collection.clone(), document.as_bytes().to_vec())));
            if collection == "segment_pages" {
                // A frame may span pages.
                documents.sort_by_key(|page| {
                    let (object, number) = page.get_str("_id").unwrap().rsplit_once('/').unwrap();
                    (object.to_owned(), number.parse::<u32>().unwrap())
                });
                stored.push((
                    collection,
                    documents.iter().flat_map(|page| page.get_binary("d").unwrap().bytes.to_vec()).collect(),
                ));
            }
        }
        let kind = |name: String| if name.starts_with("segments/") { "segments" } else { "bodies" }.to_owned();
        stored.extend(self.objects(rig).await.into_iter().map(|(name, content)| (kind(name), content)));
        let holders = stored.into_iter().filter(|(_, bytes)| has(bytes, word.as_bytes())).map(|(name, _)| name);
        BTreeSet::from_iter(holders).into_iter().collect()
    }
}

/// It knows nothing of the formats, and unpacks whatever starts like a frame of zstd.
fn has(bytes: &[u8], word: &[u8]) -> bool {
    let unpacked = |start: usize| {
        let frame = &bytes[start..][..zstd::zstd_safe::find_frame_compressed_size(&bytes[start..]).ok()?];
        zstd::decode_all(frame).ok()
    };
    let mut frames = bytes.windows(ZSTD_FRAME.len()).enumerate().filter(|(_, it)| *it == ZSTD_FRAME);
    bytes.windows(word.len()).any(|it| it == word)
        || frames.any(|(start, _)| unpacked(start).is_some_and(|it| has(&it, word)))
}

/// Seals all that is stored, without waiting for it to age. No worker may be running. Returns how many messages that was.
pub async fn seal(rig: &Rig) -> usize {
    rig.age_splits().await;
    let mut sealer = rig.worker(&[QUICK_TAKEOVER]).await;
    rig.sealed().await;
    until("the splits' pages to go", async || rig.count("index_pages").await == 0).await;
    let count = sealer.metric("messages_sealed_total", &[]).await as usize;
    sealer.stop().await;
    count
}
