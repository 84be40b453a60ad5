//! The faults, and the seeded order in which they come.

use std::time::Duration;

use fastrand::Rng;

use crate::link::Condition;

/// Workers in each instance. The first is never restarted, so that a leak has time to show.
pub const WORKERS: usize = 3;

/// What a fault strikes. Faults overlap only if they strike different things.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// This worker of every instance.
    Worker(usize, WorkerFault),
    /// SIGKILL of RabbitMQ and of PostgreSQL.
    BrokerRestart,
    /// The workers' connections to every broker.
    BrokerLink(Condition),
    /// The primary steps down. A standalone cannot, so it is killed with writes in hand that its journal lacks.
    StepDown,
    /// SIGKILL of the primary.
    PrimaryKill,
    /// Every connection to the primary, the other members' too.
    PrimaryLink(Condition),
    /// Every connection to every member.
    DatabaseLinks(Condition),
    /// Half of all writes are refused with this error code.
    RefusedWrites(i32),
    /// Half of all writes are carried out, and then reported as not replicated.
    UnconfirmedWrites,
    /// The workers' connections to Blob storage.
    BlobLink(Condition),
    /// Earlier messages are published again.
    Duplicates,
    /// SIGKILL of `--reindex`.
    KillInReindex,
    /// SIGKILL of a further worker, whose records and splits expire within seconds.
    KillInExpiry,
}

/// What happens to a worker. It is replaced afterwards, unless it was only stalled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkerFault {
    /// SIGKILL.
    Kill,
    /// SIGTERM.
    Terminate,
    /// SIGSTOP, for long enough that the others take its indexing over.
    Stall,
    /// SIGKILL, and again of its successor while that sets up.
    KillInSetUp,
    /// SIGKILL as soon as it is seen to merge, however long that takes. Only the engine `Worker` merges.
    KillInMerge,
    /// The same as soon as it is seen to seal.
    KillInSealing,
    /// SIGKILL, and its successor's clock is off by this many minutes.
    Skew(i8),
}

/// One fault of an episode.
#[derive(Debug, Clone, Copy)]
pub struct Strike {
    /// What happens.
    pub fault: Fault,
    /// From the episode's start.
    pub after: Duration,
    /// For how long, if it is the kind that lasts.
    pub lasting: Duration,
}

impl Fault {
    /// One of each kind.
    fn deck(random: &mut Rng) -> Vec<Self> {
        use WorkerFault::*;
        let slow = Condition::Slow(Duration::from_millis(random.u64(50..400)));
        let mut deck = vec![Self::Worker(random.usize(..WORKERS), Stall)];
        let skew = Skew(random.choice([-30, 30]).unwrap());
        let restarts = [Kill, Terminate, KillInSetUp, KillInMerge, KillInSealing, skew];
        deck.extend(restarts.map(|fault| Self::Worker(random.usize(1..WORKERS), fault)));
        let conditions = [Condition::Cut, Condition::Silent, Condition::LosesReplies, slow];
        deck.extend(conditions.map(Self::BrokerLink));
        deck.extend(conditions.map(Self::BlobLink));
        deck.extend(conditions.map(|it| if random.bool() { Self::PrimaryLink(it) } else { Self::DatabaseLinks(it) }));
        // WriteConflict, NotWritablePrimary, OutOfDiskSpace and Unauthorized.
        deck.push(Self::RefusedWrites(random.choice([112, 10107, 14031, 13]).unwrap()));
        deck.extend([Self::BrokerRestart, Self::StepDown, Self::PrimaryKill, Self::UnconfirmedWrites]);
        deck.extend([Self::Duplicates, Self::KillInReindex, Self::KillInExpiry]);
        random.shuffle(&mut deck);
        deck
    }

    fn clashes_with(self, other: Self) -> bool {
        use Fault::*;
        match (self, other) {
            (Worker(one, _), Worker(another, _)) => one == another,
            (BrokerLink(_), BrokerLink(_)) | (BlobLink(_), BlobLink(_)) => true,
            _ => self == other || (self.strikes_database() && other.strikes_database()),
        }
    }

    fn strikes_database(self) -> bool {
        use Fault::*;
        matches!(
            self,
            StepDown | PrimaryKill | PrimaryLink(_) | DatabaseLinks(_) | RefusedWrites(_) | UnconfirmedWrites
        )
    }

    /// Whether connections stay open and say nothing, which a worker can tell only by a deadline.
    pub fn is_silence(self) -> bool {
        use Fault::*;
        matches!(self, BrokerLink(it) | BlobLink(it) | PrimaryLink(it) | DatabaseLinks(it) if it == Condition::Silent)
    }
}

/// Episodes of up to `overlap` faults each. Every kind of fault comes once in each of the `decks`.
pub fn schedule(seed: u64, decks: usize, overlap: usize) -> Vec<Vec<Strike>> {
    let mut random = Rng::with_seed(seed);
    let mut waiting: Vec<_> = (0..decks).flat_map(|_| Fault::deck(&mut random)).collect();
    let mut episodes = Vec::new();
    while !waiting.is_empty() {
        let mut episode = Vec::<Strike>::new();
        for _ in 0..random.usize(1..=overlap) {
            let fits = |fault: &Fault| !episode.iter().any(|strike| strike.fault.clashes_with(*fault));
            let Some(next) = waiting.iter().position(fits) else { break };
            let [after, lasting] = [0..2000, 1000..6000].map(|range| Duration::from_millis(random.u64(range)));
            episode.push(Strike { fault: waiting.remove(next), after, lasting });
        }
        episodes.push(episode);
    }
    episodes
}
