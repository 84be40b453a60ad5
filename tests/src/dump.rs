//! A database in a file, by MongoDB's own tools, and its objects in a folder, by rclone.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::{Rig, process::installed};

impl Rig {
    /// Writes the database to a compressed archive, with `mongodump`.
    pub async fn dump(&self, archive: &Path) {
        self.run_tool("mongodump", archive, &["--db", self.database.name()]).await;
    }

    /// Makes the archives of a backup as the runbook does, in `folder`. `between` runs after each.
    pub async fn back_up(&self, folder: &Path, between: impl AsyncFn()) -> Vec<PathBuf> {
        let others =
            ["--excludeCollection=messages", "--excludeCollection=segments", "--excludeCollectionsWithPrefix=index_"];
        let steps: [&[&str]; 3] = [&["--collection=messages"], &["--collection=segments"], &others];
        let mut archives = Vec::new();
        for (step, which) in steps.into_iter().enumerate() {
            archives.push(folder.join(step.to_string()));
            self.run_tool("mongodump", &archives[step], &[&["--db", self.database.name()], which].concat()).await;
            between().await;
        }
        archives
    }

    /// Fills the database from such an archive, with `mongorestore`.
    pub async fn restore(&self, archive: &Path) {
        let target = format!("{}.$collection$", self.database.name());
        self.run_tool("mongorestore", archive, &["--nsFrom", "$database$.$collection$", "--nsTo", &target]).await;
    }

    /// Puts some of its own collections back as they were in such an archive.
    pub async fn restore_only(&self, archive: &Path, collections: &[&str]) {
        let names: Vec<_> =
            collections.iter().map(|name| format!("--nsInclude={}.{name}", self.database.name())).collect();
        self.run_tool("mongorestore", archive, &Vec::from_iter(names.iter().map(String::as_str).chain(["--drop"])))
            .await;
    }

    async fn run_tool(&self, tool: &str, archive: &Path, arguments: &[&str]) {
        let mut command = Command::new(installed("mongo-tools/bin").join(tool));
        command.args(["--uri", &self.mongo.url(), "--gzip", &format!("--archive={}", archive.display())]);
        let output = command.args(arguments).output().await.unwrap();
        assert!(output.status.success(), "{tool}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

/// Runs rclone, which knows only the remote `store`, with these settings.
pub async fn rclone(store: &[(&str, String)], arguments: &[&str]) {
    let mut command = Command::new(installed("rclone/bin/rclone"));
    command.env_clear().envs(store.iter().map(|(name, value)| (format!("RCLONE_CONFIG_STORE_{name}"), value)));
    let output = command.args(["--config", ""]).args(arguments).output().await.unwrap();
    assert!(output.status.success(), "rclone: {}", String::from_utf8_lossy(&output.stderr));
}
