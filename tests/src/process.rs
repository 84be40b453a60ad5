//! Child processes, ports and folders that clean up after themselves.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};

/// A file of the `tests` folder.
pub fn test_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file that `scripts/install` has installed.
pub fn installed(path: &str) -> PathBuf {
    let default = || std::env::home_dir().expect("HOME is not set").join(".cache/auditorium");
    let file = std::env::var_os("AUDITORIUM_CACHE").map_or_else(default, PathBuf::from).join(path);
    assert!(file.exists(), "{} is missing; the make targets install it", file.display());
    file
}

/// A binary of the same build as this one.
pub fn built(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found = own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run cargo test --workspace"))
}

/// A new folder, removed when this process ends.
pub fn scratch(name: &str) -> PathBuf {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = tempfile::Builder::new().prefix("auditorium-").tempdir().unwrap().keep();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", "cat; sleep 1; rm -rf \"$0\""]).arg(&root).process_group(0);
        (root, janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    });
    let folder = ROOT.0.join(crate::unique(name));
    fs::create_dir(&folder).unwrap();
    folder
}

/// Runs `work`, unless a signal asks this process to end. It is then dropped, which stops the workers that it started.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> Option<T> {
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let [mut interrupt, mut terminate, mut hang_up] = kinds.map(|kind| signal(kind).unwrap());
    tokio::select! {
        biased;
        _ = interrupt.recv() => None,
        _ = terminate.recv() => None,
        _ = hang_up.recv() => None,
        outcome = work => Some(outcome),
    }
}

/// A free port below the ephemeral range, so that no outgoing connection takes it before its server does.
pub fn free_port(ip: &str) -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| {
        // The cluster's tests run beside the worker's, and must not take a port that one of those has just chosen.
        let has_cluster = std::env::var_os("AUDITORIUM_TEST_CLUSTER").is_some();
        AtomicU16::new(fastrand::u16(if has_cluster { 10_300..11_000 } else { 12_000..28_000 }))
    });
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    ports.find(|&port| TcpListener::bind((ip, port)).is_ok()).expect("no free port")
}

/// A server that is killed when this value, or this process, ends.
pub struct Daemon {
    /// The server's own process.
    pub process: Process,
    tether: Child,
}

impl Daemon {
    /// Starts `command`, with its output appended to `log`.
    pub fn start(command: &Command, log: &Path) -> Self {
        let mut tether = Command::new(test_file("scripts/tether"));
        tether.arg(log).arg(command.get_program()).args(command.get_args());
        tether.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut tether = tether.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(tether.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process: Process(line.parse().unwrap()), tether }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes the tether's input first.
        let _ = self.tether.wait();
    }
}

/// A process that this one started, by id.
#[derive(Debug, Clone, Copy)]
pub struct Process(pub u32);

/// What a process would have more and more of if it leaked.
#[derive(Debug, Clone, Copy)]
pub struct Holdings {
    /// Its memory.
    pub resident_mib: u64,
    /// Its sockets.
    pub sockets: u64,
    /// Its file descriptors, sockets included.
    pub descriptors: u64,
}

impl Process {
    /// Sends it a signal.
    pub fn signal(self, signal: Signal) {
        kill_process(Pid::from_raw(self.0 as i32).unwrap(), signal).unwrap();
    }

    /// The CPU time that it has used.
    pub fn cpu(self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap();
        let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
        let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
        Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    /// The most memory that it has had resident, in MiB.
    pub fn peak_memory_mib(self) -> u64 {
        self.memory_mib("VmHWM:")
    }

    /// What it holds now.
    pub fn holdings(self) -> Holdings {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap();
        let targets: Vec<_> = entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
        let sockets = targets.iter().filter(|target| target.to_string_lossy().starts_with("socket:")).count() as u64;
        Holdings { resident_mib: self.memory_mib("VmRSS:"), sockets, descriptors: targets.len() as u64 }
    }

    fn memory_mib(self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
        line.split_whitespace().next().unwrap().parse::<u64>().unwrap() / 1024
    }
}
