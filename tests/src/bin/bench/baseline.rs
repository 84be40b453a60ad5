//! What the worker is compared with: scripts that write ready-made documents straight to MongoDB, RavenDB or ClickHouse.

use std::{
    collections::HashMap,
    path::Path,
    process::{Command, Stdio},
};

use auditorium_tests::{
    Mongo,
    process::{installed, test_file},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::report::progress;

#[derive(Deserialize)]
pub struct Baseline {
    layout: String,
    count: usize,
    #[serde(rename = "messages_per_second")]
    pub rate: f64,
    #[serde(rename = "database_cpu_us_per_message")]
    pub database_micros: f64,
    #[serde(rename = "disk_bytes_per_message")]
    pub disk_bytes: f64,
}

impl Baseline {
    /// One of the layouts of `baseline.py`.
    pub fn measure(layout: &str, count: usize) -> Self {
        run("baseline.py", Some(&Mongo::binary(Mongo::VERSION)), &[layout, "--count", &count.to_string()])
    }

    /// The layout of a ServiceControl Audit instance.
    pub fn ravendb(count: usize) -> Self {
        run("raven.py", Some(&installed("dotnet/lib/dotnet/dotnet")), &["--count", &count.to_string()])
    }

    /// A row under [`crate::drain::COLUMNS`].
    pub fn row(&self) -> String {
        let Self { layout, count, rate, database_micros, disk_bytes } = self;
        format!("baseline `{layout}` | {count} | {rate} | | | {database_micros} | {disk_bytes} |")
    }
}

/// What `clickhouse.py` measures. CPU and disk are for each message.
#[derive(Deserialize)]
pub struct ClickHouse {
    pub version: String,
    pub cpu_micros: f64,
    pub disk_bytes: f64,
    /// By the kind of request.
    pub millis: HashMap<String, f64>,
}

impl ClickHouse {
    pub fn measure(count: usize) -> Self {
        run("clickhouse.py", None, &["--count", &count.to_string()])
    }
}

fn run<T: DeserializeOwned>(script: &str, server: Option<&Path>, arguments: &[&str]) -> T {
    progress(format_args!("{script} {}", arguments.join(" ")));
    let mut python = Command::new(installed("python-bench/bin/python"));
    python.arg("-B").arg(test_file("bench").join(script)).args(server).args(arguments);
    serde_json::from_slice(&python.stderr(Stdio::inherit()).output().unwrap().stdout).unwrap()
}
