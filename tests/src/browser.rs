//! Runs the scripts in `browser`, which drive Chromium.

use std::env;

use serde_json::Value;
use tokio::process::Command;

use crate::process::{installed, test_file};

/// The script reads `given` from its environment. It fails the test if it fails.
pub async fn run(script: &str, given: Value) {
    let mut node = Command::new(installed("browser/bin/node"));
    node.arg(test_file("browser").join(script)).env("NODE_PATH", installed("browser/lib/node_modules"));
    let name = env::var_os("AUDITORIUM_BROWSER").unwrap_or("chromium".into());
    let browser =
        env::split_paths(&env::var_os("PATH").unwrap()).map(|folder| folder.join(&name)).find(|it| it.exists());
    node.env("BROWSER", browser.expect("run tests/scripts/install browser")).env("GIVEN", given.to_string());
    let output = node.kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
