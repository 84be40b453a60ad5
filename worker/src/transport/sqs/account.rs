//! Amazon SQS connection strings, and the names of queues.

use auditorium_contract::value::{self, InvalidValue};

use crate::{
    monitor::{Fault, Reason},
    net::{aws::SignIn, key_values::KeyValues},
};

const LONGEST_NAME: usize = 80;
pub const FIFO: &str = ".fifo";
/// Endpoints need `TopicNamePrefix`, and auditing does not.
const KEYS: [&str; 6] = [
    "QueueNamePrefix",
    "TopicNamePrefix",
    "S3BucketForLargeMessages",
    "S3KeyPrefix",
    "DoNotWrapOutgoingMessages",
    "ReservedBytesInMessageSize",
];

/// Whose queues, and how they are used.
#[derive(Clone)]
pub struct Account {
    pub(super) sign_in: SignIn,
    queue_prefix: String,
    pub(super) bucket: Option<String>,
    pub(super) key_prefix: String,
    pub(super) wraps: bool,
    /// The room that a message must leave in SQS, or have its body in S3.
    pub(super) reserved_bytes: usize,
    pub(in crate::transport) ignored_keys: Vec<String>,
}

impl Account {
    /// Reads a connection string, which may be empty. The error quotes none of it.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        let pairs = KeyValues::parse(text)?;
        let sign_in = SignIn::read(&pairs)?;
        let reserved = pairs.read("ReservedBytesInMessageSize", value::count)?.unwrap_or(0);
        Ok(Self {
            sign_in,
            queue_prefix: pairs.get("QueueNamePrefix").unwrap_or("").into(),
            bucket: pairs.get("S3BucketForLargeMessages").map(str::to_owned),
            key_prefix: pairs.get("S3KeyPrefix").unwrap_or("").into(),
            wraps: pairs.read("DoNotWrapOutgoingMessages", value::boolean)? != Some(true),
            reserved_bytes: reserved as usize,
            ignored_keys: pairs.unknown_keys(&[&SignIn::KEYS[..], &KEYS].concat()),
        })
    }

    /// The name that an address has in SQS.
    pub(super) fn queue_name(&self, address: &str) -> Result<String, Fault> {
        let prefix = if address.starts_with(&self.queue_prefix) { "" } else { &self.queue_prefix };
        let (stem, suffix) = address.strip_suffix(FIFO).map_or((address, ""), |stem| (stem, FIFO));
        let allowed = |letter: char| if letter.is_ascii_alphanumeric() || letter == '_' { letter } else { '-' };
        let name: String = prefix.chars().chain(stem.chars()).map(allowed).chain(suffix.chars()).collect();
        match name.len() {
            1..=LONGEST_NAME => Ok(name),
            _ => Err(Fault::new(
                Reason::NameTooLong,
                format_args!("a queue's name must have 1 to {LONGEST_NAME} characters, its prefix included"),
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_nservicebus() {
        let account = Account::parse("queuenameprefix = Dev-\n").unwrap();
        for (address, expected) in
            [("Particular.Service_Control", "Dev-Particular-Service_Control"), ("Dev-a.b.fifo", "Dev-a-b.fifo")]
        {
            assert_eq!(account.queue_name(address).unwrap(), expected);
        }
        assert_eq!(account.queue_name(&"a".repeat(77)).unwrap_err().reason, Reason::NameTooLong);
    }

    #[test]
    fn half_a_key_is_refused() {
        assert!(Account::parse("SecretAccessKey=s").err().unwrap().0.contains("AccessKeyId"));
    }
}
