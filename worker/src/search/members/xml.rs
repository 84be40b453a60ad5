//! Reads XML. No entity that the text itself declares is expanded.

use html_escape::decode_html_entities;
use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};

use super::{ATTRIBUTE, Content, DEEPEST, Document, Member};

/// An element whose end has not come yet.
#[derive(Default)]
struct Open {
    name: String,
    members: Vec<Member<'static>>,
    text: String,
}

impl Open {
    fn of(tag: &BytesStart) -> Self {
        let mut attributes = tag.attributes();
        let members = attributes.with_checks(false).map_while(Result::ok).map(|attribute| Member {
            name: format!("{ATTRIBUTE}{}", attribute.key.0).into(),
            content: Content::Text(decode_html_entities(&attribute.value).into_owned().into()),
        });
        Self { name: tag.name().0.into(), members: members.collect(), text: String::new() }
    }

    fn close(mut self) -> Member<'static> {
        if self.members.is_empty() {
            return Member { name: self.name.into(), content: Content::Text(self.text.into()) };
        }
        if !self.text.trim().is_empty() {
            self.members.push(Member { name: "".into(), content: Content::Text(self.text.trim().to_owned().into()) });
        }
        // XML has no arrays. NServiceBus writes one as an element for each item, inside one for the whole. With a single
        // item, only a name such as `Lines` tells it from an object.
        let mut names = self.members.iter().filter(|member| !member.is_attribute()).map(|member| &member.name);
        let is_plural = ["s", "List", "Array", "Collection"].iter().any(|ending| self.name.ends_with(ending));
        let is_list = (is_plural || names.clone().count() > 1)
            && names.next().is_some_and(|first| !first.is_empty() && names.all(|name| name == first));
        let content = if is_list { Content::List(self.members) } else { Content::Object(self.members) };
        Member { name: self.name.into(), content }
    }
}

pub fn read(text: &str) -> Option<Document<'static>> {
    let (mut reader, mut current, mut outer) = (Reader::from_str(text), Open::default(), Vec::new());
    let is_whole = loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) if outer.len() < DEEPEST => {
                outer.push(std::mem::replace(&mut current, Open::of(&tag)))
            }
            Ok(Event::Empty(tag)) => current.members.push(Open::of(&tag).close()),
            Ok(Event::End(_)) => current = close_into(outer.pop()?, current),
            Ok(Event::Text(text)) => current.text.push_str(&text),
            Ok(Event::CData(text)) => current.text.push_str(&text),
            Ok(Event::GeneralRef(name)) => current.text.push_str(&decode_html_entities(&format!("&{};", &*name))),
            Ok(Event::Eof) => break outer.is_empty() && current.text.trim().is_empty(),
            Ok(Event::Start(_)) | Err(_) => break false,
            Ok(_) => {}
        }
    };
    let roots = outer.into_iter().rfold(current, |inner, parent| close_into(parent, inner)).members;
    (!roots.is_empty()).then_some(Document { root: Content::List(roots), is_xml: true, is_whole })
}

fn close_into(mut parent: Open, element: Open) -> Open {
    parent.members.push(element.close());
    parent
}
