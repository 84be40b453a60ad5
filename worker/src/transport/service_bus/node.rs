//! Requests and their replies, as the nodes `$cbs` and `QUEUE/$management` take them.

use bytes::Bytes;
use fe2o3_amqp::types::messaging::{AmqpValue, ApplicationProperties, Properties};
use serde_amqp::Value;

use super::{
    amqp::{
        Connection, Event, Session,
        value::{Encoded, Values, section},
    },
    error::of_status,
};
use crate::monitor::{Fault, Reason};

/// A reply can hold a whole message, of which only the start is of interest.
const LARGEST_REPLY: usize = 256 << 10;

/// It takes one request at a time. One that is cancelled leaves it useless.
pub struct Node {
    session: Session,
    reply_to: String,
}

/// A reply that reports success.
pub struct Reply(Bytes);

impl Node {
    pub async fn attach(connection: &Connection, address: &str) -> Result<Self, Fault> {
        let mut session = Session::begin(connection, LARGEST_REPLY, LARGEST_REPLY).await?;
        let reply_to = uuid::Uuid::new_v4().to_string();
        session.attach_sender(address).await?;
        session.attach_receiver(address, &reply_to, false).await?;
        Ok(Self { session, reply_to })
    }

    pub fn is_usable(&mut self) -> bool {
        self.session.is_usable()
    }

    pub async fn request(&mut self, properties: &[(&str, &str)], body: Value) -> Result<Reply, Fault> {
        let id = Properties::builder().message_id(uuid::Uuid::new_v4().to_string()).reply_to(&self.reply_to).build();
        let properties =
            ApplicationProperties(properties.iter().map(|&(name, text)| (name.into(), text.into())).collect());
        let sections = [serde_amqp::to_vec(&id), serde_amqp::to_vec(&properties), serde_amqp::to_vec(&AmqpValue(body))];
        let sections = sections.into_iter().collect::<Result<Vec<_>, _>>();
        self.session.set_credit(1);
        let payload = sections.map_err(|error| Fault::new(Reason::Error, error))?.concat().into();
        self.session.send(&[payload]).await?.into_iter().collect::<Result<(), _>>()?;
        loop {
            if let Event::Message(reply) = self.session.next(true).await? {
                return Reply(reply.payload).checked();
            }
        }
    }
}

impl Reply {
    /// The two nodes spell the same properties differently.
    fn checked(self) -> Result<Self, Fault> {
        let properties = Values(&self.0).section(section::APPLICATION_PROPERTIES);
        let property = |names: [&str; 2]| names.into_iter().find_map(|name| properties?.get(name));
        let status = property(["statusCode", "status-code"]).and_then(|code| code.integer()?.try_into().ok());
        let description = property(["statusDescription", "status-description"]).and_then(|it| it.text());
        match status.unwrap_or(0) {
            200..300 => Ok(self),
            status => Err(of_status(status, description.unwrap_or_default())),
        }
    }

    pub fn body(&self) -> Option<Encoded<'_>> {
        Values(&self.0).section(section::VALUE)
    }
}

/// The body of a request.
pub fn map<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Map(entries.into_iter().map(|(key, value)| (Value::String(key.into()), value)).collect())
}
