//! Matches the values of labels.

use auditorium_contract::name_pattern;
use auditorium_split::Label;

/// A name, in which a wildcard stands for any text. Letter case does not matter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamePattern(pub(crate) name_pattern::NamePattern);

impl NamePattern {
    pub(super) fn new(pieces: &[String]) -> Self {
        Self(name_pattern::NamePattern::new(pieces))
    }

    /// The name, if it has no wildcard.
    pub fn exact(&self) -> Option<&str> {
        self.0.exact()
    }

    /// Whether a label's value fits. Of types, the full or the short name of any one may.
    pub fn accepts(&self, label: Label, value: &str) -> bool {
        if label == Label::Type { self.0.accepts_any_type(value) } else { self.0.accepts(value) }
    }
}
