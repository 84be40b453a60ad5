//! What a user typed into the search box.

pub use auditorium_split::Pattern;

use super::{
    text::unescaped_term,
    tokens::{push_folded, tokens},
};

/// They would match nearly everything, so they count only when there is no other term.
const STOP_WORDS: [&str; 33] = [
    "a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is", "it", "no", "not", "of",
    "on", "or", "such", "that", "the", "their", "then", "there", "these", "they", "this", "to", "was", "will", "with",
];

/// A search: any one of its terms must match.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Search {
    /// As typed.
    pub text: String,
    /// None matches nothing.
    pub terms: Vec<Term>,
}

/// One word or phrase.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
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
                let is_stop_word = !is_quoted && STOP_WORDS.iter().any(|word| word.eq_ignore_ascii_case(typed));
                terms.extend(Term::spellings(bare, open_start, open_end).into_iter().map(|term| (term, is_stop_word)));
            }
        }
        let has_others = terms.iter().any(|(_, is_stop_word)| !is_stop_word);
        terms.retain(|(_, is_stop_word)| !(has_others && *is_stop_word));
        Some(Self { text: text.trim().into(), terms: terms.into_iter().map(|(term, _)| term).collect() })
    }
}

impl Term {
    /// `text` as it is, and without its escapes if it has any. None if it has no token.
    pub(crate) fn spellings(text: &str, open_start: bool, open_end: bool) -> Vec<Self> {
        let texts = [text.to_owned()].into_iter().chain(unescaped_term(text));
        let terms = texts.map(|text| Self { tokens: tokens(&text), text, open_start, open_end });
        terms.filter(|term| !term.tokens.is_empty()).collect()
    }

    /// Whether it has a wildcard.
    pub fn is_open(&self) -> bool {
        self.open_start || self.open_end
    }

    /// The runs of tokens that match it.
    ///
    /// A wildcard may cut a token anywhere, and what is left may split as the whole does not. So the text also counts
    /// as a part of one token, and as a part of a GUID, whose token has no hyphens.
    pub fn phrases(&self) -> Vec<Vec<Pattern>> {
        let open_start = self.open_start && self.text.starts_with(char::is_alphanumeric);
        let open_end = self.open_end && self.text.ends_with(char::is_alphanumeric);
        let in_phrase = |(index, token): (usize, &String)| Pattern {
            text: token.clone(),
            open_start: open_start && index == 0,
            open_end: open_end && index + 1 == self.tokens.len(),
        };
        let mut phrases = vec![self.tokens.iter().enumerate().map(in_phrase).collect::<Vec<_>>()];
        if self.is_open() && !self.text.contains(char::is_whitespace) {
            let mut whole = String::new();
            push_folded(&mut whole, &self.text);
            let is_hex = whole.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            for text in [is_hex.then(|| whole.replace('-', "")), Some(whole)].into_iter().flatten() {
                let phrase = vec![Pattern { text, open_start: self.open_start, open_end: self.open_end }];
                phrases.extend((!phrases.contains(&phrase)).then_some(phrase));
            }
        }
        phrases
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
    fn a_wildcard_may_cut_a_token_anywhere() {
        let finds = |typed: &str, text: &str| {
            let fits = |phrase: &Vec<Pattern>| {
                tokens(text).windows(phrase.len()).any(|run| phrase.iter().zip(run).all(|(it, token)| it.fits(token)))
            };
            Search::parse(typed).unwrap().terms[0].phrases().iter().any(fits)
        };
        let guid = "d01cdda1-d4e9-46ac-b253-e8ff1a105253";
        for (typed, text) in [
            ("D01CDDA1-d4*", guid),
            ("*ac-b2*", guid),
            ("order-a*", "order-a1"),
            ("*ty-tw*", "forty-two"),
            ("shop.*", "Shop.Sales"),
        ] {
            assert!(finds(typed, text), "{typed}");
        }
        assert!(!finds("shop.*", "shopping") && !finds("*rigo", "marigold") && !finds("*a", &"a".repeat(300)));
    }

    #[test]
    fn a_term_with_escapes_also_stands_for_what_they_mean() {
        assert_eq!(terms(r"Malm&#246; Bj\u00F6rk C:\temp"), ["malm+246", "malmö", "bj+u00f6rk", "björk", "c+temp"]);
    }

    #[test]
    fn nothing_is_an_operator() {
        assert_eq!(terms("-red AND w?rd a*b $ne (.*)"), ["red", "w+rd", "a+b", "ne"]);
        assert_eq!(terms("NO"), ["no"]);
        assert!(terms("?? \"\"").is_empty());
    }
}
