//! What a user typed into the search box.

use super::tokens::tokens;

/// They would match nearly everything, so they count only when there is no other term.
const STOP_WORDS: [&str; 33] = [
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it", "no", "not", "of",
    "on", "or", "such", "that", "the", "their", "then", "there", "these", "they", "this", "to", "was", "will", "with",
];

/// A search: any one of its terms must match.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Search {
    /// As typed.
    pub text: String,
    /// None matches nothing.
    pub terms: Vec<Term>,
}

/// One word or phrase.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Term {
    /// As typed, without quotes and wildcards.
    pub text: String,
    /// They must follow each other. There is at least one.
    pub tokens: Vec<String>,
    /// It began with `*`.
    pub open_start: bool,
    /// It ended with `*`.
    pub open_end: bool,
}

impl Search {
    /// Splits at white space outside double quotes. `None` is no restriction at all, which a lone `*` asks for.
    pub fn parse(text: &str) -> Option<Self> {
        let mut terms = Vec::new();
        for (index, part) in text.split(['"', '“', '”']).enumerate() {
            let is_quoted = index % 2 == 1;
            for typed in part.split(|c: char| c.is_whitespace() && !is_quoted).map(str::trim) {
                let bare = typed.trim_matches('*');
                if bare.is_empty() && !typed.is_empty() {
                    return None;
                }
                let (open_start, open_end) = (typed.starts_with('*'), typed.ends_with('*'));
                let term = Term { text: bare.into(), tokens: tokens(bare), open_start, open_end };
                let is_stop_word = !is_quoted && STOP_WORDS.iter().any(|word| word.eq_ignore_ascii_case(typed));
                terms.extend((!term.tokens.is_empty()).then_some((term, is_stop_word)));
            }
        }
        let has_others = terms.iter().any(|(_, is_stop_word)| !is_stop_word);
        terms.retain(|(_, is_stop_word)| !(has_others && *is_stop_word));
        Some(Self { text: text.trim().into(), terms: terms.into_iter().map(|(term, _)| term).collect() })
    }
}

impl Term {
    /// Whether it has a wildcard.
    pub fn is_open(&self) -> bool {
        self.open_start || self.open_end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> Vec<String> {
        let star = |open| if open { "*" } else { "" };
        let show = |term: &Term| format!("{}{}{}", star(term.open_start), term.tokens.join("+"), star(term.open_end));
        Search::parse(text).unwrap().terms.iter().map(show).collect()
    }

    #[test]
    fn terms_are_words_phrases_and_wildcards() {
        assert_eq!(
            terms(r#" Red "big  Box" forty-two wo* *rd "open"#),
            ["red", "big+box", "forty+two", "wo*", "*rd", "open"]
        );
        assert_eq!(Search::parse("red *"), None);
    }

    #[test]
    fn nothing_is_an_operator() {
        assert_eq!(terms("-red AND w?rd a*b $ne (.*)"), ["red", "w+rd", "a+b", "ne"]);
        assert_eq!(terms("NO"), ["no"]);
        assert!(terms("?? \"\"").is_empty());
    }
}
