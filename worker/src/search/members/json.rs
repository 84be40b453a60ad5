//! Reads JSON. serde_json would give nothing of a text that is cut off, and would round a long decimal.

use std::borrow::Cow;

use super::{Content, DEEPEST, Document, Member};
use crate::search::text::escapes::{end_of_string, unescaped};

pub fn read(text: &str) -> Option<Document<'_>> {
    let mut reader = Reader { rest: text, has_failed: false };
    let root = reader.content(0)?;
    Some(Document { root, is_xml: false, is_whole: !reader.has_failed && reader.rest.trim().is_empty() })
}

struct Reader<'a> {
    rest: &'a str,
    has_failed: bool,
}

impl<'a> Reader<'a> {
    fn take(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn content(&mut self, depth: usize) -> Option<Content<'a>> {
        if depth < DEEPEST && self.take('{') {
            return Some(Content::Object(self.members('}', depth)));
        }
        if depth < DEEPEST && self.take('[') {
            return Some(Content::List(self.members(']', depth)));
        }
        self.string().map(Content::Text).or_else(|| {
            let is_outside = |c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c);
            let literal;
            (literal, self.rest) = self.rest.split_at(self.rest.find(is_outside)?);
            (!literal.is_empty()).then_some(Content::Literal(literal))
        })
    }

    fn members(&mut self, closing: char, depth: usize) -> Vec<Member<'a>> {
        let mut members = Vec::new();
        while !self.has_failed && !self.take(closing) {
            let member = (members.is_empty() || self.take(',')).then(|| self.member(closing == '}', depth)).flatten();
            self.has_failed |= member.is_none();
            members.extend(member);
        }
        members
    }

    fn member(&mut self, has_name: bool, depth: usize) -> Option<Member<'a>> {
        let name = if has_name { self.string().filter(|_| self.take(':'))? } else { Cow::Borrowed("") };
        Some(Member { name, content: self.content(depth + 1)? })
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        self.take('"').then(|| {
            let (string, rest) = self.rest.split_at(end_of_string(self.rest));
            self.rest = rest.get(1..).unwrap_or("");
            if string.contains('\\') { unescaped(string).into() } else { string.into() }
        })
    }
}
