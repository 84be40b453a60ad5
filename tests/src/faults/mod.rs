//! Seeded faults against real workers, their brokers, MongoDB and Azurite, while messages flow.
//!
//! The seed fixes which faults come and when. What they meet is up to the scheduler, so a seed may need several runs.

mod checker;
mod erasing;
mod fault;
mod instance;
mod site;
mod traffic;
mod upgrade;

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures::future::join_all;

pub use self::{
    checker::{Checker, Finding, Flaw},
    instance::indexed,
    site::Topology,
    traffic::{GROUP_SIZE, Kind, Traffic},
    upgrade::upgrade,
};
use self::{
    fault::{Fault, Strike},
    instance::Instance,
    site::Site,
};
use crate::{
    brokers::Transport,
    process::Holdings,
    worker::{ALLOW_ERASURE, SEAL_SOON},
};

/// An instance's body storage and search engine, as its settings spell them.
#[derive(Debug, Clone, Copy)]
pub struct Modes {
    /// `Database`, `Blob` or `None`.
    pub bodies: &'static str,
    /// `Worker`, `Database` or `None`.
    pub engine: &'static str,
}

impl Modes {
    fn settings(self) -> [(&'static str, &'static str); 5] {
        // Sealing goes on throughout, into the place that the bodies have.
        let archive = if self.bodies == "Blob" { "Blob" } else { "Database" };
        [
            ("Database_BodyStorageType", self.bodies),
            ("SearchEngine", self.engine),
            ("Archive_Type", archive),
            SEAL_SOON,
            ALLOW_ERASURE,
        ]
    }

    fn keeps_bodies(self) -> bool {
        self.bodies != "None"
    }

    fn searches(self) -> bool {
        self.engine != "None"
    }

    fn has_own_index(self) -> bool {
        self.engine == "Worker"
    }
}

/// What one instance gets.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    /// Its queueing system.
    pub transport: Transport,
    /// How it is set up.
    pub modes: Modes,
    /// Messages a second, for as long as faults come.
    pub per_second: u64,
    /// It goes on until there have been this many.
    pub at_least: u64,
}

/// One run. Its instances share the servers, and so the faults.
pub struct Round {
    /// It fixes the faults and the messages.
    pub seed: u64,
    /// What the database is.
    pub topology: Topology,
    /// How often each kind of fault comes.
    pub decks: usize,
    /// The most faults at once.
    pub overlap: usize,
    /// One for each instance.
    pub loads: Vec<Load>,
}

/// Faults that overlapped, and what followed.
#[derive(Debug)]
pub struct Episode {
    /// How many there were.
    pub faults: usize,
    /// Whether one was a silent connection.
    pub had_silence: bool,
    /// From the end of the last until every worker had stored a message.
    pub recovery: Duration,
    /// What the one worker that is never restarted held then.
    pub holdings: Holdings,
}

impl Round {
    /// Prints the seed and each fault. Panics if a message is lost, doubled or changed. Returns their count too.
    pub async fn run(&self) -> (Vec<Episode>, u64) {
        println!("seed {}, {:?}", self.seed, self.topology);
        let mut transports: Vec<_> = self.loads.iter().map(|load| load.transport).collect();
        transports.dedup();
        let site = Site::start(transports, self.topology).await;
        let instances = join_all(self.loads.iter().map(|&load| Instance::start(&site, load, self.seed))).await;

        let has_ended = Cell::new(false);
        let striking = async {
            let (began, mut episodes) = (Instant::now(), Vec::new());
            let schedule = fault::schedule(self.seed, self.decks, self.overlap);
            for (place, strikes) in schedule.iter().enumerate() {
                // Spread over the messages, so that the last faults meet the whole store.
                for (instance, load) in instances.iter().zip(&self.loads) {
                    instance.has_published(load.at_least * place as u64 / schedule.len() as u64).await;
                }
                episodes.push(episode(&site, &instances, strikes, began).await);
            }
            has_ended.set(true);
            episodes
        };
        let publishing = instances.iter().zip(&self.loads).map(|(instance, load)| {
            instance.publish(load.per_second, |published| !has_ended.get() || published < load.at_least)
        });
        let erasing = instances.iter().map(|instance| instance.erase(|| !has_ended.get()));
        let (episodes, _, erasures) = tokio::join!(striking, join_all(publishing), join_all(erasing));
        println!("{} erasures", erasures.iter().sum::<usize>());

        let confirmed = instances.iter().map(|instance| instance.confirmed.get()).sum();
        for (instance, load) in instances.into_iter().zip(&self.loads) {
            println!("checking {} messages of {:?}, {:?}", instance.confirmed.get(), load.transport, load.modes);
            let findings = instance.check(&site).await;
            let first = &findings[..findings.len().min(10)];
            assert!(findings.is_empty(), "seed {}: {} findings, the first being {first:#?}", self.seed, findings.len());
        }
        (episodes, confirmed)
    }
}

async fn episode(site: &Site, instances: &[Instance], strikes: &[Strike], began: Instant) -> Episode {
    let carry_out = async |&Strike { fault, after, lasting }: &Strike| {
        tokio::time::sleep(after).await;
        println!("{:7.1} s  {fault:?}, {lasting:.1?}", began.elapsed().as_secs_f64());
        let all = instances.iter();
        match fault {
            Fault::Worker(index, fault) => drop(join_all(all.map(|it| it.strike(index, fault, lasting))).await),
            Fault::Duplicates => drop(join_all(all.map(Instance::publish_again)).await),
            Fault::KillInReindex => drop(join_all(all.map(|it| it.kill_in_reindex(lasting))).await),
            Fault::KillInExpiry => drop(join_all(all.map(|it| it.kill_in_expiry(lasting))).await),
            _ => site.strike(fault, lasting).await,
        }
    };
    join_all(strikes.iter().map(carry_out)).await;
    let ended = Instant::now();
    join_all(instances.iter().map(Instance::resumes)).await;
    let (recovery, holdings) = (ended.elapsed(), instances[0].workers[0].lock().await.process().holdings());
    let (seconds, published) = (began.elapsed().as_secs_f64(), instances[0].confirmed.get());
    println!("{seconds:7.1} s    recovered after {recovery:.1?}; {published} published; {holdings:?}");
    let had_silence = strikes.iter().any(|strike| strike.fault.is_silence());
    Episode { faults: strikes.len(), had_silence, recovery, holdings }
}
