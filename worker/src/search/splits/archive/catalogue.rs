//! Which segments there are. A worker reads the catalogue once, and after that only the entries that are new.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use auditorium_split::{Damage, Key, Pages, Segment, SegmentMetadata};

use super::Archive;
use crate::{
    lock,
    message::time::Ticks,
    monitor::{Fault, Reason},
    search::splits::ledger::{Ledger, Manifest, SegmentEntry},
    store::Deadline,
};

/// How many segments an idle worker goes through in a round, on average.
const REVIEWED_IN_A_ROUND: usize = 2000;
/// A worker that has not read the catalogue for this long reads all of it again, as entries may have come and gone.
pub const LONGEST_ABSENCE: Duration = Duration::from_hours(24);

/// A segment or an id filter that is published, and has not been replaced.
#[derive(Clone)]
pub struct Listed {
    pub number: i64,
    /// When its last record expires.
    pub until: Ticks,
    /// About when its first and its last record were stored.
    pub stored: [i64; 2],
    /// The size of its records' bodies that are kept elsewhere.
    pub body_bytes: u64,
    pub segment: Arc<Segment>,
}

impl Listed {
    /// With those bodies.
    pub fn bytes(&self) -> u64 {
        self.segment.metadata.bytes + self.body_bytes
    }

    pub fn is_filter(&self) -> bool {
        !self.segment.metadata.covers.is_empty()
    }
}

/// The segments as of one manifest. With that manifest's splits, they hold each indexed record once.
#[derive(Default)]
pub struct Catalogue {
    /// The manifest's generation, and its version of the segments.
    version: (i64, i64),
    /// The number of the last segment that has been published.
    pub through: i64,
    listed: Vec<Listed>,
    /// The rows of entries that cannot be read.
    unreadable: u64,
}

impl Catalogue {
    pub fn is_of(&self, manifest: &Manifest) -> bool {
        self.version == version_of(manifest)
    }

    /// Whether to go through it in this round. A large one has its turn less often, so that the cost stays the same.
    pub fn is_reviewed_in(&self, round: usize) -> bool {
        round.is_multiple_of(1 + self.listed.len() / REVIEWED_IN_A_ROUND)
    }

    /// Those with a record that has not expired at `now`.
    pub fn live(&self, now: Ticks) -> impl Iterator<Item = &Listed> {
        self.all().filter(move |listed| listed.until > now && !listed.is_filter())
    }

    /// The id filters that cover such a segment.
    pub fn filters(&self, now: Ticks) -> impl Iterator<Item = &Listed> {
        self.all().filter(move |listed| listed.until > now && listed.is_filter())
    }

    /// Both kinds, and also those that have just expired.
    pub fn all(&self) -> impl Iterator<Item = &Listed> {
        self.listed.iter()
    }

    /// The segments that may have some of these keys, which are in order, each with those keys.
    pub fn candidates(&self, keys: &[Key], now: Ticks) -> Vec<(Arc<Segment>, Vec<Key>)> {
        let with_keys = self.live(now).map(|listed| (&listed.segment, listed.segment.metadata.candidates(keys)));
        with_keys.filter(|(_, keys)| !keys.is_empty()).map(|(segment, keys)| (segment.clone(), keys)).collect()
    }

    /// What answers are missing, if anything.
    pub fn gap(&self, now: Ticks) -> Option<Fault> {
        let (mut lost, mut hidden, mut damaged) = (self.unreadable, 0, None);
        for Listed { segment, .. } in self.live(now) {
            lost += segment.metadata.lost_rows as u64;
            hidden += if segment.damage() == Some(Damage::Index) { segment.metadata.rows } else { 0 };
            damaged = damaged.or(segment.damage().map(|_| &segment.metadata));
        }
        let message = match damaged {
            Some(SegmentMetadata { name, place, .. }) => {
                let extent = if hidden > 0 { format!("{hidden} messages") } else { "some messages".into() };
                format!(
                    "{extent} cannot be read until {name} in {place}, which is damaged or missing, has been rebuilt"
                )
            }
            None if lost > 0 => format!(
                "{lost} sealed messages are damaged; restore a backup, or run audit-worker --reindex to go on without them"
            ),
            None => return None,
        };
        Some(Fault::new(Reason::Incomplete, message))
    }
}

fn version_of(manifest: &Manifest) -> (i64, i64) {
    (manifest.generation, manifest.segments_version)
}

/// Entries, applied in the order of their numbers.
#[derive(Clone, Default)]
struct Applied {
    listed: BTreeMap<i64, Listed>,
    /// The expiry and the rows of each entry that cannot be read.
    unreadable: BTreeMap<i64, (Ticks, u64)>,
}

/// What has been read of the catalogue's collection. Unlike the manifest's entries, it cannot be rolled back.
#[derive(Default)]
struct Entered {
    generation: i64,
    through: i64,
    read_at: Ticks,
    applied: Applied,
}

/// Keeps the latest [`Catalogue`].
pub struct CatalogueCache {
    archive: Arc<dyn Archive>,
    pages: Arc<Pages>,
    latest: Mutex<Arc<Catalogue>>,
    entered: tokio::sync::Mutex<Entered>,
}

impl CatalogueCache {
    pub fn new(archive: Arc<dyn Archive>, pages: Arc<Pages>) -> Self {
        Self { archive, pages, latest: Mutex::default(), entered: Default::default() }
    }

    /// It may be out of date.
    pub fn latest(&self) -> Arc<Catalogue> {
        lock(&self.latest).clone()
    }

    /// The present manifest, and its catalogue, for a query.
    pub async fn current(&self, ledger: &dyn Ledger, deadline: Deadline) -> Result<(Manifest, Arc<Catalogue>), Fault> {
        self.matching(ledger.current(deadline).await?, || ledger.current(deadline)).await
    }

    /// The same for work in the background, which waits out an outage for the manifest.
    pub async fn await_current(&self, ledger: &dyn Ledger) -> Result<(Manifest, Arc<Catalogue>), Fault> {
        self.matching(ledger.manifest().await, || async { Ok(ledger.manifest().await) }).await
    }

    async fn matching<F: Future<Output = Result<Manifest, Fault>>>(
        &self,
        mut manifest: Manifest,
        read_manifest: impl Fn() -> F,
    ) -> Result<(Manifest, Arc<Catalogue>), Fault> {
        loop {
            let latest = self.latest();
            if latest.is_of(&manifest) {
                return Ok((manifest, latest));
            }
            let catalogue = self.read(&manifest).await?;
            // Had a segment been published meanwhile, those that it replaces might be missing from what was read.
            if manifest.sealed > 0 {
                manifest = read_manifest().await?;
            }
            if catalogue.is_of(&manifest) {
                let catalogue = Arc::new(catalogue);
                *lock(&self.latest) = catalogue.clone();
                return Ok((manifest, catalogue));
            }
        }
    }

    async fn read(&self, manifest: &Manifest) -> Result<Catalogue, Fault> {
        let (mut entered, latest) = (self.entered.lock().await, self.latest());
        // An entry leaves the manifest only when it is durable in the collection.
        let first_in_manifest = manifest.segments.values().map(|entry| entry.number).min();
        let settled = first_in_manifest.map_or(manifest.sealed, |first| first - 1);
        let was_away = std::mem::replace(&mut entered.read_at, Ticks::now()) < Ticks::now().before(LONGEST_ABSENCE);
        if was_away || entered.generation != manifest.generation || entered.through > manifest.sealed {
            *entered = Entered { generation: manifest.generation, read_at: Ticks::now(), ..Entered::default() };
        }
        // Those of the manifest may be followed by some that have left it, so the collection is read to its end.
        let (mut unsettled, mut next) = (BTreeMap::new(), entered.through + 1);
        while next <= manifest.sealed {
            let entries = self.archive.entries(next..=manifest.sealed).await?;
            next = entries.last().map_or(manifest.sealed, |last| last.number) + 1;
            for entry in entries {
                if entry.number <= settled {
                    self.apply(&entry, &mut entered.applied, &latest);
                    entered.through = entry.number;
                } else {
                    unsettled.insert(entry.number, entry);
                }
            }
        }
        entered.through = entered.through.max(settled);
        // Later than any worker's clock may be wrong by.
        let long_ago = Ticks::now().before(Duration::from_hours(2));
        entered.applied.listed.retain(|_, listed| listed.until > long_ago);

        let mut applied = entered.applied.clone();
        let in_manifest = manifest.segments.values().filter(|entry| entry.number > entered.through);
        unsettled.extend(in_manifest.map(|entry| (entry.number, entry.clone())));
        unsettled.values().for_each(|entry| self.apply(entry, &mut applied, &latest));
        let unreadable = applied.unreadable.values().filter(|(until, _)| *until > Ticks::now());
        Ok(Catalogue {
            version: version_of(manifest),
            through: manifest.sealed,
            unreadable: unreadable.map(|(_, rows)| rows).sum(),
            listed: applied.listed.into_values().collect(),
        })
    }

    /// A segment of `known` is used again, as it remembers its damage.
    fn apply(&self, entry: &SegmentEntry, applied: &mut Applied, known: &Catalogue) {
        entry.replaces.iter().for_each(|number| drop(applied.listed.remove(number)));
        let (number, until) = (entry.number, entry.until());
        match entry.metadata() {
            Some(Ok(metadata)) => {
                let same = known.listed.binary_search_by_key(&number, |listed| listed.number).ok();
                let same =
                    same.map(|place| &known.listed[place].segment).filter(|it| it.metadata.name == metadata.name);
                let segment = same.cloned().unwrap_or_else(|| Arc::new(self.open(metadata)));
                let (stored, body_bytes) = (entry.stored, entry.body_bytes.unsigned_abs());
                applied.listed.insert(number, Listed { number, until, stored, body_bytes, segment });
            }
            Some(Err(_)) => drop(applied.unreadable.insert(number, (until, entry.rows as u64))),
            None => {}
        }
    }

    pub fn open(&self, metadata: SegmentMetadata) -> Segment {
        Segment::new(metadata, self.archive.clone(), self.pages.clone())
    }
}
