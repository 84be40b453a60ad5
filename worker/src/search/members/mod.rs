//! A JSON or XML text as a tree of *members*, for filters, columns and the page.
//!
//! A text that is cut off or broken gives the members before that place, as only the start of a large body is searched.

mod json;
mod xml;

use std::borrow::Cow;

/// Nothing deeper is read, which bounds every recursion over the tree.
const DEEPEST: usize = 64;
/// Starts the name of an XML attribute.
pub const ATTRIBUTE: char = '@';

/// A member of an object, an item of an array, or an element, attribute or text of XML.
#[derive(Debug, PartialEq)]
pub struct Member<'a> {
    /// Empty for an item of JSON, and for text beside elements.
    pub name: Cow<'a, str>,
    /// What it holds.
    pub content: Content<'a>,
}

/// What a member holds.
#[derive(Debug, PartialEq)]
pub enum Content<'a> {
    /// A string, or an element's text, without escapes.
    Text(Cow<'a, str>),
    /// A number, `true`, `false` or `null`, as it is written.
    Literal(&'a str),
    /// An object, or elements of several names.
    Object(Vec<Member<'a>>),
    /// An array, or elements that all have one name.
    List(Vec<Member<'a>>),
}

/// A whole text.
pub struct Document<'a> {
    /// Of XML, a list that holds the root element.
    pub root: Content<'a>,
    /// Otherwise it is JSON.
    pub is_xml: bool,
    /// Whether all of the text is in the tree.
    pub is_whole: bool,
}

impl<'a> Document<'a> {
    /// `None` if it starts like neither JSON nor XML.
    pub fn read(text: &'a str) -> Option<Self> {
        match text.trim_start().chars().next()? {
            '{' | '[' => json::read(text),
            '<' => xml::read(text),
            _ => None,
        }
    }
}

/// Whether JSON can write `text` without quotes.
pub fn is_literal(text: &str) -> bool {
    super::language::decimal(text).is_some() || ["true", "false", "null"].contains(&text)
}

impl Member<'_> {
    /// Whether it is one of XML.
    pub fn is_attribute(&self) -> bool {
        self.name.starts_with(ATTRIBUTE)
    }

    /// Without the prefix of an XML namespace, too.
    fn is_called(&self, lower_case: &str) -> bool {
        let bare = self.name.trim_start_matches(ATTRIBUTE);
        let is_same = |name: &str| {
            name.eq_ignore_ascii_case(lower_case) || (!name.is_ascii() && name.to_lowercase() == lower_case)
        };
        is_same(&self.name) || is_same(bare) || bare.split_once(':').is_some_and(|(_, local)| is_same(local))
    }
}

impl<'a> Content<'a> {
    /// Its members, if it is an object or a list.
    pub fn members(&self) -> &[Member<'a>] {
        if let Self::Object(members) | Self::List(members) = self { members } else { &[] }
    }

    /// Its value, if it is neither.
    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    /// All that this path, in lower case, leads to. A list adds no level.
    pub fn at(&self, path: &[String]) -> Vec<&Self> {
        let mut found = Vec::new();
        // Each way of reading the path so far is one number, so no member is visited twice.
        self.find(path, 1, &mut found);
        found
    }

    /// Bit `n` of `read` says that the first `n` parts of the path can lead here.
    fn find<'s>(&'s self, path: &[String], read: u128, found: &mut Vec<&'s Self>) {
        if path.len() > DEEPEST + 1 {
            return;
        }
        if read >> path.len() & 1 == 1 {
            return found.push(self);
        }
        for member in self.members() {
            let named = (0..path.len()).filter(|&part| read >> part & 1 == 1 && member.is_called(&path[part]));
            let passed = if matches!(self, Self::List(_)) && !member.is_attribute() { read } else { 0 };
            match named.fold(passed, |next, part| next | 2 << part) {
                0 => {}
                next => member.content.find(path, next, found),
            }
        }
    }

    /// Every value in it, in order. Attributes say something about a value, and are none of it.
    pub fn values(&self, is_xml: bool) -> Vec<&str> {
        let inner = self.members().iter().filter(|member| !(is_xml && member.is_attribute()));
        self.value().into_iter().chain(inner.flat_map(|member| member.content.values(is_xml))).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn values(text: &str, path: &str) -> String {
        let (document, path) = (Document::read(text).unwrap(), Vec::from_iter(path.split('.').map(str::to_owned)));
        Vec::from_iter(document.root.at(&path).iter().flat_map(|it| it.values(document.is_xml))).join("|")
    }

    #[test]
    fn a_path_leads_to_the_same_in_json_and_in_xml() {
        let json =
            r#" {"Id":7,"Customer":{"Name":"Bj\u00F6rk & co","Id":"c"},"Lines":[{"Sku":"a"},{"Sku":"b"}],"Sum":1.50}"#;
        let xml = r#"<?xml version="1.0"?><o:Order xmlns:o="urn:x" Id="7"><Customer><Name>Bj&#246;rk &amp; co</Name>
            <Id><![CDATA[c]]></Id></Customer><Lines><Line><Sku>a</Sku></Line><Line><Sku>b</Sku></Line></Lines>
            <o:Sum unit="EUR">1.50</o:Sum></o:Order>"#;
        for text in [json, xml] {
            assert!(Document::read(text).unwrap().is_whole);
            let found =
                ["id", "customer.name", "customer", "lines.sku", "sum", "sku", "name"].map(|it| values(text, it));
            assert_eq!(found, ["7", "Björk & co", "Björk & co|c", "a|b", "1.50", "", ""], "{text}");
        }
        assert_eq!([values(xml, "order.lines.line.sku"), values(xml, "sum.unit")], ["a|b", "EUR"]);
        let single =
            "<Order><Lines><Line><Id>1</Id></Line></Lines><Customer><Referrer><Id>2</Id></Referrer></Customer></Order>";
        assert_eq!([values(single, "lines.id"), values(single, "customer.id")], ["1", ""]);
    }

    #[test]
    fn a_text_that_is_cut_off_gives_what_it_has() {
        for text in [r#"{"A":[{"B":1},{"B":2},{"B"#, "<r><A><B>1</B><B>2</B><B"] {
            assert_eq!((values(text, "a.b").as_str(), Document::read(text).unwrap().is_whole), ("1|2", false));
        }
    }

    #[test]
    fn deep_nesting_ends_the_reading() {
        for text in ["[".repeat(100_000), "<a>".repeat(100_000)] {
            let document = Document::read(&text).unwrap();
            assert!(!document.is_whole && document.root.at(&vec!["a".into(); 30]).len() <= 1);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_can_be_read(text in r#"[\[{<]([\[\]{}<>/",:=&;\\ é1a]|"a"|<a>|</a>){0,30}"#) {
            Document::read(&text).inspect(|document| drop(document.root.values(document.is_xml)));
        }
    }
}
