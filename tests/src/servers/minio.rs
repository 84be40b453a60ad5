//! MinIO, a real server of S3's protocol.

use std::{process::Command, sync::Arc};

use aws_sdk_s3::{
    Client, Config,
    config::{Credentials, Region},
};
use tokio::sync::OnceCell;

use super::LOOPBACK;
use crate::{
    insist,
    process::{Daemon, free_port, installed, scratch},
};

const KEY_ID: &str = "auditorium";

/// One server with one folder as its disk.
pub struct Minio {
    /// Its port.
    pub port: u16,
    _daemon: Daemon,
}

impl Minio {
    /// The secret of its access key.
    pub const SECRET: &str = "hunter2-hunter2";

    /// The server that tests share.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Minio>> = OnceCell::const_new();
        SHARED.get_or_init(async || Arc::new(Self::start().await)).await.clone()
    }

    /// Starts one that contacts no other host.
    pub async fn start() -> Self {
        let (port, folder) = (free_port(LOOPBACK), scratch("minio"));
        let mut command = Command::new(installed("minio/bin/minio"));
        command.args(["server", "--quiet", "--address", &format!("{LOOPBACK}:{port}")]);
        command.arg("--certs-dir").arg(folder.join("certs")).arg(folder.join("data"));
        command.envs([("MINIO_ROOT_USER", KEY_ID), ("MINIO_ROOT_PASSWORD", Self::SECRET)]);
        command.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
        // Otherwise it sets aside a gigabyte or more for buffers.
        command.env("MINIO_CI_CD", "on");
        let minio = Self { port, _daemon: Daemon::start(&command, &folder.join("minio.log")) };
        // It listens before it can answer.
        insist(|| async { Ok(minio.client().list_buckets().send().await?) }).await;
        minio
    }

    /// A connection string with the access key, for MinIO or a link to it on `port`.
    pub fn with_key(port: u16) -> String {
        format!("ServiceUrl=http://{LOOPBACK}:{port};AccessKeyId={KEY_ID};SecretAccessKey={}", Self::SECRET)
    }

    /// The names of the objects in a bucket that hold something, in order. A missing bucket has none.
    pub async fn objects(&self, bucket: &str) -> Vec<String> {
        let pages = match self.client().list_objects_v2().bucket(bucket).into_paginator().send().try_collect().await {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_bucket()) => Vec::new(),
            pages => pages.unwrap(),
        };
        let objects = pages.into_iter().flat_map(|page| page.contents.unwrap_or_default());
        objects.filter(|object| object.size > Some(0)).filter_map(|object| object.key).collect()
    }

    /// Reads an object.
    pub async fn get(&self, bucket: &str, name: &str) -> Vec<u8> {
        let object = self.client().get_object().bucket(bucket).key(name).send().await.unwrap();
        object.body.collect().await.unwrap().to_vec()
    }

    /// The settings of a remote for rclone.
    pub fn for_rclone(&self) -> Vec<(&'static str, String)> {
        let fixed =
            [("TYPE", "s3"), ("PROVIDER", "Minio"), ("ACCESS_KEY_ID", KEY_ID), ("SECRET_ACCESS_KEY", Self::SECRET)];
        let endpoint = ("ENDPOINT", format!("http://{LOOPBACK}:{}", self.port));
        fixed.map(|(name, value)| (name, value.into())).into_iter().chain([endpoint]).collect()
    }

    /// Writes an object into a bucket that exists.
    pub async fn put(&self, bucket: &str, name: &str, content: Vec<u8>) {
        self.client().put_object().bucket(bucket).key(name).body(content.into()).send().await.unwrap();
    }

    /// A new one each time, as connections end with the runtime of the test that made them.
    fn client(&self) -> Client {
        let config = Config::builder()
            .behavior_version_latest()
            .endpoint_url(format!("http://{LOOPBACK}:{}", self.port))
            .force_path_style(true)
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new(KEY_ID, Self::SECRET, None, None, "test"));
        Client::from_conf(config.build())
    }
}
