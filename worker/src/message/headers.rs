//! Message headers, and the names that carry meaning.

use std::{borrow::Cow, collections::BTreeMap};

/// Header names. They are case-sensitive.
#[expect(missing_docs, reason = "each constant is the header of that name")]
pub mod name {
    pub const CONTENT_ENCODING: &str = "Content-Encoding";
    pub const CONTENT_TYPE: &str = "NServiceBus.ContentType";
    pub const CONTROL_MESSAGE: &str = "NServiceBus.ControlMessage";
    pub const CONVERSATION_ID: &str = "NServiceBus.ConversationId";
    pub const CORRELATION_ID: &str = "NServiceBus.CorrelationId";
    pub const DELIVER_AT: &str = "NServiceBus.DeliverAt";
    pub const ENCLOSED_MESSAGE_TYPES: &str = "NServiceBus.EnclosedMessageTypes";
    pub const FAILED_QUEUE: &str = "NServiceBus.FailedQ";
    pub const HOST_DISPLAY_NAME: &str = "$.diagnostics.hostdisplayname";
    pub const HOST_ID: &str = "$.diagnostics.hostid";
    pub const INVOKED_SAGAS: &str = "NServiceBus.InvokedSagas";
    pub const MESSAGE_ID: &str = "NServiceBus.MessageId";
    pub const MESSAGE_INTENT: &str = "NServiceBus.MessageIntent";
    pub const ORIGINATING_ADDRESS: &str = "NServiceBus.OriginatingAddress";
    pub const ORIGINATING_ENDPOINT: &str = "NServiceBus.OriginatingEndpoint";
    pub const ORIGINATING_HOST_ID: &str = "$.diagnostics.originating.hostid";
    pub const ORIGINATING_MACHINE: &str = "NServiceBus.OriginatingMachine";
    pub const ORIGINATING_SAGA_ID: &str = "NServiceBus.OriginatingSagaId";
    pub const ORIGINATING_SAGA_TYPE: &str = "NServiceBus.OriginatingSagaType";
    pub const PROCESSING_ENDED: &str = "NServiceBus.ProcessingEnded";
    pub const PROCESSING_ENDPOINT: &str = "NServiceBus.ProcessingEndpoint";
    pub const PROCESSING_MACHINE: &str = "NServiceBus.ProcessingMachine";
    pub const PROCESSING_STARTED: &str = "NServiceBus.ProcessingStarted";
    pub const RELATED_TO: &str = "NServiceBus.RelatedTo";
    pub const REPLY_TO_ADDRESS: &str = "NServiceBus.ReplyToAddress";
    pub const RETRY_ACKNOWLEDGEMENT_QUEUE: &str = "ServiceControl.Retry.AcknowledgementQueue";
    pub const RETRY_ACKNOWLEDGEMENT_SENT: &str = "ServiceControl.Retry.AcknowledgementSent";
    pub const RETRY_SUCCESSFUL: &str = "ServiceControl.Retry.Successful";
    pub const RETRY_ID: &str = "ServiceControl.RetryId";
    pub const RETRY_UNIQUE_MESSAGE_ID: &str = "ServiceControl.Retry.UniqueMessageId";
    pub const SAGA_ID: &str = "NServiceBus.SagaId";
    pub const SAGA_STATE_CHANGE: &str = "ServiceControl.SagaStateChange";
    pub const SAGA_TYPE: &str = "NServiceBus.SagaType";
    pub const TIME_SENT: &str = "NServiceBus.TimeSent";
    pub const TIME_TO_BE_RECEIVED: &str = "NServiceBus.TimeToBeReceived";
    pub const VERSION: &str = "NServiceBus.Version";
}

/// A message's headers, ordered by name so that equal headers hash and pack alike.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers(Vec<(Cow<'static, str>, String)>);

impl Headers {
    /// A name that is known in advance need not be copied. Of two with the same name, the later stands.
    pub(crate) fn from_pairs(mut pairs: Vec<(Cow<'static, str>, String)>) -> Self {
        if !pairs.is_sorted_by(|first, next| first.0 < next.0) {
            pairs = pairs.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect();
        }
        Self(pairs)
    }

    /// The value of a header that is present, even if empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        // Most names share a long prefix and differ in length, so this beats a search.
        self.iter().find(|&(own, _)| own == name).map(|(_, value)| value)
    }

    /// Whether a header is present, even if empty.
    pub fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Adds or replaces a header.
    pub fn set(&mut self, name: &str, value: &str) {
        match self.0.binary_search_by(|(own, _)| (**own).cmp(name)) {
            Ok(place) => value.clone_into(&mut self.0[place].1),
            Err(place) => self.0.insert(place, (name.to_owned().into(), value.into())),
        }
    }

    /// Removes a header.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(own, _)| own != name);
    }

    /// Every name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, value.as_str()))
    }

    /// About how much memory they hold.
    pub fn size(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.len() + 2 * size_of::<String>()).sum()
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self::from_pairs(pairs.into_iter().map(|(name, value)| (Cow::Owned(name.into()), value.into())).collect())
    }
}

/// Parses headers, and remembers those that it could not.
pub(super) struct HeaderReader<'a> {
    pub headers: &'a Headers,
    pub unreadable: Vec<&'static str>,
}

impl<'a> HeaderReader<'a> {
    pub fn read<T>(&mut self, header: &'static str, parse: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let value = parse(self.headers.get(header)?);
        if value.is_none() {
            self.unreadable.push(header);
        }
        value
    }
}

/// Splits an address, `queue[@machine]`.
pub fn split_address(address: &str) -> (&str, Option<&str>) {
    address.split_once('@').map_or((address, None), |(queue, machine)| (queue, Some(machine)))
}

/// A .NET type name without its assembly.
pub fn without_assembly(type_name: &str) -> &str {
    type_name.split_once(',').map_or(type_name, |(name, _)| name)
}
