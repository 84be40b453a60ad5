//! The layouts of `baseline.py`, which write ready-made documents straight to MongoDB.

use std::process::{Command, Stdio};

use auditorium_tests::{
    Mongo,
    process::{installed, test_file},
};
use serde::Deserialize;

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
    pub fn measure(layout: &str, count: usize) -> Self {
        progress(format_args!("baseline {layout}, {count} messages"));
        let mut python = Command::new(installed("python-bench/bin/python"));
        python.arg("-B").arg(test_file("bench/baseline.py")).arg(Mongo::binary(Mongo::VERSION));
        let output = python.args([layout, "--count", &count.to_string()]).stderr(Stdio::inherit()).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// A row under [`crate::drain::COLUMNS`].
    pub fn row(&self) -> String {
        let Self { layout, count, rate, database_micros, disk_bytes } = self;
        format!("baseline `{layout}` | {count} | {rate} | | | {database_micros} | {disk_bytes} |")
    }
}
