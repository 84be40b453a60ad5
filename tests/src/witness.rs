//! Microsoft's own clients as endpoints. That they work with a stand-in shows that it speaks the real protocol.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{
    Message,
    process::{installed, test_file},
};

/// One of the scripts in `witnesses`, and the connection string for it.
pub struct Witness<'a>(pub &'a str, pub &'a str);

impl Witness<'_> {
    /// Sends messages whose bodies are text.
    pub async fn send(&self, queue: &str, messages: &[Message]) {
        let line =
            |it: &Message| format!("{}\n", json!({"headers": it.headers, "body": str::from_utf8(&it.body).unwrap()}));
        self.run(&[queue], &messages.iter().map(line).collect::<String>()).await;
    }

    /// Receives `count` messages.
    pub async fn receive(&self, queue: &str, count: usize) -> Vec<Value> {
        let lines = self.run(&[queue, &count.to_string()], "").await;
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    async fn run(&self, arguments: &[&str], input: &str) -> String {
        let mut command = Command::new(installed("witnesses/bin/python"));
        command.arg(test_file("witnesses").join(self.0)).arg(self.1).args(arguments).kill_on_drop(true);
        command.env("LD_LIBRARY_PATH", installed("odbc/lib")).env("PYTHONUTF8", "1");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = tokio::time::timeout(crate::waiting::PATIENCE, child.wait_with_output()).await.unwrap().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}
