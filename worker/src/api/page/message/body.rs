//! A body, formatted by what it is: JSON, XML, other text, or bytes.

use std::fmt::Write;

use maud::{Markup, html};

use super::Links;
use crate::{
    api::page::{address::Address, show},
    message::{limits::SEARCHABLE_BYTES, record::Record},
    search::{
        language::quoted,
        members::{ATTRIBUTE, Content, Document, Member},
        text,
    },
};

/// More would make the screen slow, and nobody reads them.
const MOST_MEMBERS: usize = 3000;
const MOST_TEXT: usize = 100 << 10;
const MOST_BYTES: usize = 2 << 10;

pub fn card(record: &Record, download: &Address, links: Links) -> Markup {
    html! {
        section.card aria-label="Body" {
            div.toolbar {
                h2 { "Body" span { (show::cut(record.content_type(), 80)) " · " (show::bytes(record.body_size)) } }
                @if record.body.is_some() { a.button href=(download) { "Download" } }
            }
            @match &record.body {
                Some(bytes) => {
                    @let (content, is_whole) = formatted(record, bytes, links);
                    pre.body tabindex="0" role="group" aria-label="The body's content" { (content) }
                    @if !is_whole { p.aside { "Only the start is shown. The download has all of it." } }
                }
                None if record.body_size == 0 => p.aside { "The message has no body." },
                None => p.aside { "The body was not kept: it was larger than the instance allows, or the instance keeps no bodies." },
            }
        }
    }
}

/// Also says whether that is all of it.
fn formatted(record: &Record, bytes: &[u8], links: Links) -> (Markup, bool) {
    let Some(text) = text::decoded_body(record) else {
        return (html! { span.bytes { (hex(&bytes[..bytes.len().min(MOST_BYTES)])) } }, bytes.len() <= MOST_BYTES);
    };
    // Only the start of a large body is read. A small one that does not parse is best shown as it is.
    match Document::read(&text).filter(|document| document.is_whole || text.len() > SEARCHABLE_BYTES / 2) {
        Some(document) => {
            let (content, is_whole) = tree(&document, links);
            (content, is_whole && document.is_whole)
        }
        None => (html! { bdi { (show::cut(&text, MOST_TEXT)) } }, text.len() <= MOST_TEXT),
    }
}

/// A document with one member on each line. Also says whether all are there.
pub fn tree(document: &Document, links: Links) -> (Markup, bool) {
    let mut printer = Printer { left: MOST_MEMBERS, links };
    let content = match document.is_xml {
        true => html! { @for root in document.root.members() { (printer.xml(root, "body", 0)) } },
        false => printer.json(&document.root, "body", 0),
    };
    (content, printer.left > 0)
}

struct Printer {
    /// How many more members it shows.
    left: usize,
    links: Links,
}

impl Printer {
    fn has_room(&mut self) -> bool {
        self.left = self.left.saturating_sub(1);
        self.left > 0
    }

    fn json(&mut self, content: &Content, path: &str, depth: usize) -> Markup {
        let (members, [opening, closing]) = match content {
            Content::Text(text) => return html! { span.string { "\"" (self.links.value(path, text)) "\"" } },
            Content::Literal(text) => return html! { span.literal { (self.links.value(path, text)) } },
            Content::Object(members) => (members, ['{', '}']),
            Content::List(members) => (members, ['[', ']']),
        };
        html! {
            (opening)
            @for (place, member) in members.iter().enumerate() {
                @if self.has_room() {
                    @if place > 0 { "," }
                    "\n" (indent(depth + 1))
                    @if opening == '{' { span.name { "\"" bdi { (show::cut(&member.name, 200)) } "\"" } ": " }
                    (self.json(&member.content, &below(path, member), depth + 1))
                }
            }
            @if !members.is_empty() { "\n" (indent(depth)) }
            (closing)
        }
    }

    fn xml(&mut self, element: &Member, path: &str, depth: usize) -> Markup {
        let (attributes, inner): (Vec<_>, Vec<_>) = element.content.members().iter().partition(|it| it.is_attribute());
        let text = match inner[..] {
            [] => element.content.value().or(Some("")),
            [only] if only.name.is_empty() => only.content.value(),
            _ => None,
        };
        let name = html! { span.name { (show::cut(&element.name, 200)) } };
        html! {
            (indent(depth))
            @if element.name.is_empty() { span.string { (self.links.value(path, text.unwrap_or(""))) } } @else {
                "<" (name)
                @for attribute in attributes {
                    @if self.has_room() {
                        " " span.literal { (show::cut(attribute.name.trim_start_matches(ATTRIBUTE), 200)) }
                        "=\"" span.string { (self.links.value(&below(path, attribute), attribute.content.value().unwrap_or(""))) } "\""
                    }
                }
                ">"
                @if let Some(text) = text { span.string { (self.links.value(path, text)) } } @else {
                    "\n"
                    @for member in inner { @if self.has_room() { (self.xml(member, &below(path, member), depth + 1)) } }
                    (indent(depth))
                }
                "</" (name) ">"
            }
            "\n"
        }
    }
}

fn indent(depth: usize) -> String {
    "  ".repeat(depth)
}

/// The path of a member, as a query names it. One that is too long for a link is cut, to stay too long.
fn below(path: &str, member: &Member) -> String {
    match &*member.name {
        "" => path.into(),
        name => show::cut(&format!("{path}.{}", quoted(&show::cut(name, 300), true)), 300).into_owned(),
    }
}

fn hex(bytes: &[u8]) -> String {
    let mut dump = String::new();
    for (line, bytes) in bytes.chunks(16).enumerate() {
        let digits: String =
            bytes.iter().flat_map(|byte| format!("{byte:02x} ").into_bytes()).map(char::from).collect();
        let letters: String =
            bytes.iter().map(|&byte| if byte.is_ascii_graphic() { byte.into() } else { '·' }).collect();
        let _ = writeln!(dump, "{:04x}  {digits:48} {letters}", 16 * line);
    }
    dump
}
