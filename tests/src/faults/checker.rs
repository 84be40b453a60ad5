//! Compares what the broker confirmed with what the API returns. It knows nothing of how a worker keeps things.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use futures::{StreamExt, stream};
use serde_json::Value;

use super::{
    Modes,
    traffic::{GROUP_SIZE, Kind, Traffic},
};
use crate::{
    Api, Message,
    api::{List, headers},
};

const PAGE_SIZE: usize = 1000;
/// About so many bodies are asked for one by one, which is slow. In a larger store, the others are exported.
const BODIES_ONE_BY_ONE: u64 = 100_000;
/// A long check prints a line after each so many messages.
const PROGRESS_STEP: u64 = 500_000;

/// One way in which the promise was broken.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// What is wrong.
    pub flaw: Flaw,
    /// With which message.
    pub id: String,
    /// The request that shows it.
    pub path: String,
}

/// What can be wrong with a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    /// It is not where it should be.
    Lost,
    /// It is there more than once.
    Doubled,
    /// Its headers or its body differ from what was published.
    Changed,
    /// It is where it should not be.
    Stray,
}

/// Checks one instance.
pub struct Checker<'a> {
    /// Whom to ask.
    pub api: &'a Api,
    /// What was published.
    pub traffic: Traffic,
    /// What the instance keeps, and can search.
    pub modes: Modes,
}

impl Checker<'_> {
    /// All that is wrong, given that the broker confirmed the first `confirmed` messages.
    pub async fn check(&self, confirmed: u64) -> Vec<Finding> {
        self.check_exporting_above(BODIES_ONE_BY_ONE, confirmed).await
    }

    /// The same, asking for about `one_by_one` bodies and exporting the others.
    pub async fn check_exporting_above(&self, one_by_one: u64, confirmed: u64) -> Vec<Finding> {
        let groups = (0..confirmed).step_by(GROUP_SIZE as usize).map(|first| first..confirmed.min(first + GROUP_SIZE));
        let is_exported = |place: u64| !place.is_multiple_of(confirmed.div_ceil(one_by_one));
        let checks = groups.zip(0..).map(|(group, place)| self.group(group, is_exported(place)));
        let mut findings = stream::iter(checks).buffered(2).concat().await;
        findings.extend(self.failed_imports(0..confirmed).await);
        let (listed, expected) = (self.api.total().await, Traffic::of_kind(Kind::Audit, 0..confirmed).count());
        if findings.is_empty() && listed != expected {
            findings.push(Finding {
                flaw: Flaw::Stray,
                id: format!("{listed} of {expected}"),
                path: "/messages".into(),
            });
        }
        findings
    }

    async fn group(&self, numbers: Range<u64>, is_exported: bool) -> Vec<Finding> {
        let group = numbers.start / GROUP_SIZE;
        if group > 0 && numbers.start.is_multiple_of(PROGRESS_STEP) {
            println!("  {} checked", numbers.start);
        }
        let conversation = self.traffic.conversation(group);
        let mut paths = vec![format!("/conversations/{conversation}")];
        if self.modes.searches() {
            paths.push(format!("/messages/search/{}", Traffic::header_word(group)));
            paths.extend(self.modes.keeps_bodies().then(|| format!("/messages/search/{}", Traffic::body_word(group))));
        }

        let mut findings = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            let list = self.api.list(&format!("{path}?per_page={PAGE_SIZE}")).await;
            findings.extend(compare(Traffic::of_kind(Kind::Audit, numbers.clone()), list.ids(), path));
            if list.total != list.rows.len() {
                let flaw = if list.total > list.rows.len() { Flaw::Doubled } else { Flaw::Lost };
                findings.push(Finding { flaw, id: format!("{} are counted", list.total), path: path.clone() });
            }
            if index == 0 {
                let exported = if is_exported { Some(self.export(&conversation).await) } else { None };
                findings.extend(self.contents(&list, exported.as_ref()).await);
            }
        }

        let path = format!("/sagas/{conversation}");
        let history: Value = self.api.get(&path).await.json().await.unwrap_or_default();
        let states = history["changes"].as_array().into_iter().flatten().map(|it| text(it, "state_after_change"));
        findings.extend(compare(Traffic::of_kind(Kind::SagaUpdate, numbers), states, &path));
        findings
    }

    /// The bodies of a conversation, by message id.
    async fn export(&self, conversation: &str) -> HashMap<String, Vec<u8>> {
        let response = self.api.get(&format!("/query/export?q=conversation:{conversation}&columns=id,body")).await;
        let entry = |line: &str| {
            let line: Value = serde_json::from_str(line).unwrap();
            Some((text(&line, "id").into(), line["body"].as_str()?.into()))
        };
        response.error_for_status().unwrap().text().await.unwrap().lines().filter_map(entry).collect()
    }

    async fn contents(&self, list: &List, exported: Option<&HashMap<String, Vec<u8>>>) -> Vec<Finding> {
        let changed = async |row: &Value| {
            let id = text(row, "message_id");
            let body = if let Some(bodies) = exported { bodies.get(id).cloned() } else { self.api.body(row).await };
            let sent = self.sent(id)?;
            let is_whole = has_headers(row, &sent) && body == self.modes.keeps_bodies().then_some(sent.body);
            (!is_whole).then(|| Finding { flaw: Flaw::Changed, id: id.into(), path: text(row, "body_url").into() })
        };
        stream::iter(&list.rows).map(changed).buffered(8).filter_map(std::future::ready).collect().await
    }

    async fn failed_imports(&self, numbers: Range<u64>) -> Vec<Finding> {
        let (mut rows, mut findings) = (Vec::new(), Vec::new());
        for page in 1.. {
            let more = self.api.json(&format!("/failed-imports?per_page={PAGE_SIZE}&page={page}")).await;
            rows.extend(more.as_array().unwrap().iter().cloned());
            if rows.len() < page * PAGE_SIZE {
                break;
            }
        }
        let mut ids = Vec::new();
        for row in &rows {
            let path = format!("/failed-imports/{}", text(row, "id"));
            let body = self.api.get(&format!("{path}/body")).await.bytes().await.unwrap();
            let details = self.api.json(&path).await;
            let id = headers(&details).get("NServiceBus.MessageId").copied().unwrap_or(text(row, "native_id"));
            ids.push(id.to_owned());
            if self.sent(id).is_some_and(|sent| !has_headers(&details, &sent) || body != sent.body) {
                findings.push(Finding { flaw: Flaw::Changed, id: id.into(), path });
            }
        }
        findings.extend(compare(
            Traffic::of_kind(Kind::Unusable, numbers),
            ids.iter().map(String::as_str),
            "/failed-imports",
        ));
        findings
    }

    fn sent(&self, id: &str) -> Option<Message> {
        Some(self.traffic.message(id.strip_prefix("m-")?.parse().ok()?))
    }
}

fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap()
}

/// The broker adds headers of its own.
fn has_headers(object: &Value, sent: &Message) -> bool {
    let kept = headers(object);
    sent.headers.iter().all(|(name, value)| kept.get(name.as_str()) == Some(&value.as_str()))
}

fn compare<'a>(
    expected: impl Iterator<Item = u64>,
    found: impl IntoIterator<Item = &'a str>,
    path: &str,
) -> Vec<Finding> {
    let mut counts: BTreeMap<String, (usize, usize)> = expected.map(|number| (Traffic::id(number), (1, 0))).collect();
    found.into_iter().for_each(|id| counts.entry(id.into()).or_default().1 += 1);
    let finding = |(id, counts)| {
        let flaw = match counts {
            (1, 1) => return None,
            (1, 0) => Flaw::Lost,
            (1, _) => Flaw::Doubled,
            _ => Flaw::Stray,
        };
        Some(Finding { flaw, id, path: path.into() })
    };
    counts.into_iter().filter_map(finding).collect()
}
