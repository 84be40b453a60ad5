//! The fields that a query can name.

use auditorium_split::{Label, Number};

/// What comes before a colon.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Field {
    /// One that messages can be grouped by.
    Name(Label),
    /// An id.
    Id(IdKind),
    /// `retried`.
    Retried,
    /// `system`.
    System,
    /// One of the three durations.
    Duration(Number),
    /// `size`.
    Size,
    /// A header, by its name in lower case.
    Header(String),
    /// A member of the body, by its path in lower case.
    Body(Vec<String>),
}

/// What an id names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is what it says")]
pub enum IdKind {
    Message,
    Conversation,
    Saga,
    Trace,
}

/// What people call a field who know it from ServiceControl's API, or guess.
const OTHER_NAMES: [(&str, &str); 14] = [
    ("messagetype", "type"),
    ("messageid", "id"),
    ("conversationid", "conversation"),
    ("sagaid", "saga"),
    ("traceid", "trace"),
    ("endpointname", "endpoint"),
    ("receivingendpoint", "endpoint"),
    ("receiver", "endpoint"),
    ("sendingendpoint", "sender"),
    ("machine", "host"),
    ("messageintent", "intent"),
    ("bodysize", "size"),
    ("duration", "processing_time"),
    ("issystemmessage", "system"),
];

impl Field {
    /// Each by its name. `header` and `body` take a path after that.
    pub const ALL: [(&str, Self); 17] = [
        ("type", Self::Name(Label::Type)),
        ("endpoint", Self::Name(Label::Endpoint)),
        ("sender", Self::Name(Label::Sender)),
        ("host", Self::Name(Label::Host)),
        ("intent", Self::Name(Label::Intent)),
        ("id", Self::Id(IdKind::Message)),
        ("conversation", Self::Id(IdKind::Conversation)),
        ("saga", Self::Id(IdKind::Saga)),
        ("trace", Self::Id(IdKind::Trace)),
        ("retried", Self::Retried),
        ("system", Self::System),
        ("processing_time", Self::Duration(Number::ProcessingTime)),
        ("critical_time", Self::Duration(Number::CriticalTime)),
        ("delivery_time", Self::Duration(Number::DeliveryTime)),
        ("size", Self::Size),
        ("header", Self::Header(String::new())),
        ("body", Self::Body(Vec::new())),
    ];

    /// Reads a field that stands alone, such as `body.Customer.Email`. It may have its name in the API, such as `message_id`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut scanner = super::scanner::Scanner::new(text.trim());
        let path = scanner.path().filter(|_| scanner.peek().is_none())?;
        let other = OTHER_NAMES.into_iter().find(|(other, _)| path.len() == 1 && *other == plain(&path[0]));
        Self::at(&other.map_or(path, |(_, name)| vec![name.into()]))
    }

    /// The field with this path, of which the first part is its name.
    pub(super) fn at(path: &[String]) -> Option<Self> {
        let (name, rest) = path.split_first()?;
        let rest: Vec<_> = rest.iter().map(|part| part.to_lowercase()).collect();
        match Self::ALL.into_iter().find(|(own, _)| plain(own) == plain(name))?.1 {
            Self::Header(_) => Some(Self::Header(rest.join("."))),
            Self::Body(_) => Some(Self::Body(rest)),
            field => rest.is_empty().then_some(field),
        }
    }

    /// The name that was probably meant, if any is near enough.
    pub(super) fn like(path: &[String]) -> Option<&'static str> {
        let typed = plain(path.first()?);
        let own = Self::ALL.map(|(name, _)| (name, name)).into_iter().chain(OTHER_NAMES);
        let fitting = own.filter(|(_, name)| path.len() == 1 || ["header", "body"].contains(name));
        let distances = fitting.filter_map(|(spelling, name)| {
            // Many ids start with something one letter from `id`, such as `uid:`.
            let allowed = [(0, 2), (1, 5), (2, usize::MAX)].into_iter().find(|(_, most)| spelling.len() <= *most)?.0;
            let distance = strsim::osa_distance(&plain(spelling), &typed);
            (distance <= allowed).then_some((distance, name))
        });
        distances.min_by_key(|(distance, _)| *distance).map(|(_, name)| name)
    }

    /// Its name, without any path.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Header(_) => "header",
            Self::Body(_) => "body",
            _ => Self::ALL.iter().find(|(_, field)| field == self).map_or("", |(name, _)| name),
        }
    }

    /// Whether it takes comparisons and ranges.
    pub(super) fn is_ordered(&self) -> bool {
        matches!(self, Self::Duration(_) | Self::Size | Self::Header(_) | Self::Body(_))
    }
}

/// `processing_time`, `processing-time` and `ProcessingTime` are one name.
fn plain(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}
