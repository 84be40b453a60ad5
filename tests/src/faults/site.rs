//! The servers of a round, each behind a link, and what happens to them.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use mongodb::{
    Client,
    bson::{Document, doc},
};
use tokio::time::sleep;

use super::fault::Fault;
use crate::{
    Azurite, Mongo, Rabbit, Rig, eventually,
    link::{Condition, Link},
    servers::LOOPBACK,
};

pub struct Site {
    pub rabbit: Arc<Rabbit>,
    to_rabbit: Link,
    members: Vec<Arc<Mongo>>,
    to_members: Vec<Link>,
    to_blobs: Link,
}

impl Site {
    /// The members know each other by their links, as those are the addresses that they give to workers.
    pub async fn start() -> Self {
        let (rabbit, members, azurite) = tokio::join!(Rabbit::start_on(LOOPBACK), Mongo::members(3), Azurite::shared());
        let to_members = join_all(members.iter().map(|member| Link::to(member.port))).await;
        members[0].initiate(to_members.iter().map(Link::address)).await;
        let (to_rabbit, to_blobs) = tokio::join!(Link::to(rabbit.port), Link::to(azurite.port));
        Self { rabbit: rabbit.into(), to_rabbit, members, to_members, to_blobs }
    }

    /// A new queue, database and container, which workers reach through the links.
    pub async fn rig(&self) -> Rig {
        let mut rig = Rig::on(self.rabbit.clone(), self.members[0].clone()).await;
        let name = rig.queue.name.clone();
        let hosts: Vec<_> = self.to_members.iter().map(Link::address).collect();
        let url = format!("mongodb://{}/{name}?replicaSet=rs", hosts.join(","));
        rig.database = Client::with_uri_str(&url).await.unwrap().database(&name);
        rig.with(&[
            ("ConnectionString", &self.rabbit.connection_string_through(self.to_rabbit.port)),
            ("Database_ConnectionString", &url),
            ("Database_BlobConnectionString", &Azurite::with_key(self.to_blobs.port)),
            ("Database_BlobContainerName", &name),
        ])
    }

    /// Returns when the fault is over.
    pub async fn strike(&self, fault: Fault, lasting: Duration) {
        match fault {
            Fault::BrokerRestart => self.rabbit.restart().await,
            Fault::BrokerLink(condition) => impair([&self.to_rabbit], condition, lasting).await,
            Fault::BlobLink(condition) => impair([&self.to_blobs], condition, lasting).await,
            Fault::DatabaseLinks(condition) => impair(&self.to_members, condition, lasting).await,
            Fault::PrimaryLink(condition) => impair([&self.to_members[self.primary().await]], condition, lasting).await,
            Fault::StepDown => {
                // Forced, so that writes which no other member has yet are rolled back.
                let command = doc! {"replSetStepDown": 3, "secondaryCatchUpPeriodSecs": 0, "force": true};
                let step_down = async || {
                    let admin = self.members[self.primary().await].client().await.database("admin");
                    admin.run_command(command.clone()).await.ok()
                };
                eventually("the primary to step down", step_down).await;
            }
            Fault::PrimaryKill => {
                let primary = &self.members[self.primary().await];
                primary.kill();
                sleep(lasting).await;
                primary.resume().await;
            }
            Fault::RefusedWrites(code) => self.fail_writes(doc! {"errorCode": code}, lasting).await,
            Fault::UnconfirmedWrites => {
                let error = doc! {"code": 64, "errmsg": "waiting for replication timed out"};
                self.fail_writes(doc! {"writeConcernError": error}, lasting).await;
            }
            _ => panic!("{fault:?} strikes no server"),
        }
    }

    async fn fail_writes(&self, mut how: Document, lasting: Duration) {
        how.insert("failCommands", vec!["insert", "update", "findAndModify", "delete"]);
        let primary = &self.members[self.primary().await];
        primary.fail(doc! {"activationProbability": 0.5}, how).await;
        sleep(lasting).await;
        primary.heal().await;
    }

    async fn primary(&self) -> usize {
        let find = async || {
            let hellos = join_all(self.members.iter().map(|member| member.admin(doc! {"hello": 1}))).await;
            hellos.iter().position(|hello| hello.get_bool("isWritablePrimary").unwrap())
        };
        eventually("a primary", find).await
    }
}

async fn impair<'a>(links: impl IntoIterator<Item = &'a Link> + Copy, condition: Condition, lasting: Duration) {
    links.into_iter().for_each(|link| link.set(condition));
    sleep(lasting).await;
    links.into_iter().for_each(|link| link.set(Condition::Open));
}
