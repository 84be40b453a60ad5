//! Matches the names of types, endpoints and hosts, for queries and for retention rules.

use std::fmt;

/// Stands between the types of one message.
pub const TYPE_SEPARATOR: char = ';';

/// A name, in which a wildcard stands for any text. Letter case does not matter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamePattern {
    /// What stands between the wildcards, in lower case.
    pieces: Vec<String>,
}

impl NamePattern {
    /// The one with a wildcard between each two of these.
    pub fn new(pieces: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { pieces: pieces.into_iter().map(|piece| piece.as_ref().to_lowercase()).collect() }
    }

    /// The name, if it has no wildcard.
    pub fn exact(&self) -> Option<&str> {
        if let [name] = &self.pieces[..] { Some(name) } else { None }
    }

    /// Whether a name fits. An empty one never does.
    pub fn accepts(&self, name: &str) -> bool {
        self.fits(&name.to_lowercase())
    }

    /// Whether the full or the short name of any of a message's types fits.
    pub fn accepts_any_type(&self, types: &str) -> bool {
        types.to_lowercase().split(TYPE_SEPARATOR).any(|full| {
            // The arguments of a generic type have dots of their own, and a nested type's own name follows a plus.
            let before_arguments = &full[..full.find('[').unwrap_or(full.len())];
            let short = |separators: &[char]| &full[before_arguments.rfind(separators).map_or(0, |at| at + 1)..];
            [full, short(&['.']), short(&['.', '+'])].into_iter().any(|name| self.fits(name))
        })
    }

    /// A name that it accepts, and that another pattern accepts only if that accepts all that this does.
    pub(crate) fn most_general_name(&self) -> String {
        self.pieces.join("\0")
    }

    fn fits(&self, name: &str) -> bool {
        let fits = || match &self.pieces[..] {
            [first, middle @ .., last] => {
                let between = name.strip_prefix(first)?.strip_suffix(last)?;
                middle.iter().try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).map(drop)
            }
            only => (only.first()? == name).then_some(()),
        };
        !name.is_empty() && fits().is_some()
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.pieces.join("*"))
    }
}
