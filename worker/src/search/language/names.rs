//! Matches the names of types, endpoints and hosts.

use auditorium_split::Label;

use crate::search::labels::TYPE_SEPARATOR;

/// A name, in which a wildcard stands for any text. Letter case does not matter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NamePattern {
    /// What stands between the wildcards, in lower case.
    pieces: Vec<String>,
}

impl NamePattern {
    pub(super) fn new(pieces: &[String]) -> Self {
        Self { pieces: pieces.iter().map(|piece| piece.to_lowercase()).collect() }
    }

    /// The name, if it has no wildcard.
    pub fn exact(&self) -> Option<&str> {
        if let [name] = &self.pieces[..] { Some(name) } else { None }
    }

    /// Whether a label's value fits. Of types, the full or the short name of any one may.
    pub fn accepts(&self, label: Label, value: &str) -> bool {
        let value = value.to_lowercase();
        if label != Label::Type {
            return self.fits(&value);
        }
        value.split(TYPE_SEPARATOR).any(|full| {
            // The arguments of a generic type have dots of their own, and a nested type's own name follows a plus.
            let before_arguments = &full[..full.find('[').unwrap_or(full.len())];
            let short = |separators: &[char]| &full[before_arguments.rfind(separators).map_or(0, |at| at + 1)..];
            [full, short(&['.']), short(&['.', '+'])].into_iter().any(|name| self.fits(name))
        })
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
