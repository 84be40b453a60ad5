//! A connection string that leads to Blob storage or to S3.

use std::{sync::Arc, time::Duration};

use auditorium_contract::{
    choice::ArchiveType,
    setting::Setting,
    value::{self, InvalidValue},
};

use super::{Container, blob::BlobContainer, s3::Bucket};
use crate::{
    monitor::Monitor,
    net::{
        aws::S3Account,
        azure::{self, Service},
        key_values,
    },
};

/// Where containers are, and how to sign in there.
#[derive(Clone)]
pub struct Account {
    server: Server,
    /// The setting that gave it, for errors to name.
    setting: &'static str,
}

#[derive(Clone)]
enum Server {
    Blob(azure::Account),
    S3(S3Account),
}

impl Account {
    /// The string itself says which of the two it is for, as it may outlast the choice of a type. If it says neither,
    /// the error is that of the `expected` one. It quotes none of the string.
    pub fn parse(text: &str, setting: Setting, expected: Option<ArchiveType>) -> Result<Self, InvalidValue> {
        let server = match azure::Account::parse(text, Service::BLOB.set_by(setting.name)) {
            Ok(account) => Server::Blob(account),
            Err(_) if expected == Some(ArchiveType::S3) || S3Account::is_meant_by(text) => {
                Server::S3(S3Account::parse(text)?)
            }
            Err(error) => return Err(error),
        };
        Ok(Self { server, setting: setting.name })
    }

    pub fn azure(account: azure::Account, setting: Setting) -> Self {
        Self { server: Server::Blob(account), setting: setting.name }
    }

    pub fn as_azure(&self) -> Option<&azure::Account> {
        match &self.server {
            Server::Blob(account) => Some(account),
            Server::S3(_) => None,
        }
    }

    /// `Blob` or `S3`.
    pub fn kind(&self) -> ArchiveType {
        match self.server {
            Server::Blob(_) => ArchiveType::Blob,
            Server::S3(_) => ArchiveType::S3,
        }
    }

    /// Whether it is Amazon's own S3, and not another server that speaks its protocol.
    pub fn is_amazon(&self) -> bool {
        matches!(&self.server, Server::S3(account) if account.service_url.is_none())
    }

    /// Reads the name of one of its containers.
    pub fn container_name(&self, text: &str) -> Result<String, InvalidValue> {
        match self.server {
            Server::Blob(_) => value::container_name(text),
            Server::S3(_) => value::bucket_name(text),
        }
    }

    /// Names the keys of the connection string that have no effect, if there are any. It holds no value.
    pub fn warning(&self) -> Option<String> {
        match &self.server {
            Server::Blob(account) => key_values::warning(self.setting, &account.ignored_keys),
            Server::S3(account) => key_values::warning(self.setting, &account.ignored_keys),
        }
    }

    /// Nothing connects yet. Each request will have `timeout` as its deadline.
    pub fn open(&self, name: &str, timeout: Duration, monitor: Arc<Monitor>) -> anyhow::Result<Arc<dyn Container>> {
        Ok(match &self.server {
            Server::Blob(account) => Arc::new(BlobContainer::new(account, self.setting, name, timeout, monitor)?),
            Server::S3(account) => Arc::new(Bucket::new(account, self.setting, name, timeout, monitor)),
        })
    }
}
