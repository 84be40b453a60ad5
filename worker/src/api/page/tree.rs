//! Puts the messages of a conversation in the order of a tree: each below the one whose handling sent it.

use std::collections::HashMap;

/// What ties one processing of a message to the others.
pub struct Ties<'a> {
    pub id: &'a str,
    /// The id of the message whose handling sent it.
    pub cause: Option<&'a str>,
    pub endpoint: &'a str,
    pub sender: &'a str,
}

/// The place in `messages` and the depth of each, in the order in which they are shown. Siblings keep their order.
pub fn arrange(messages: &[Ties]) -> Vec<(usize, usize)> {
    let (mut by_id, mut at_endpoint) = (HashMap::new(), HashMap::new());
    for (place, message) in messages.iter().enumerate() {
        by_id.entry(message.id).or_insert(place);
        at_endpoint.entry((message.id, message.endpoint)).or_insert(place);
    }
    // An event is processed by many endpoints, and the sender tells which of them caused the next message.
    let parent_of =
        |message: &Ties| at_endpoint.get(&(message.cause?, message.sender)).or(by_id.get(message.cause?)).copied();
    let (mut children, mut roots) = (vec![Vec::new(); messages.len()], Vec::new());
    for (place, message) in messages.iter().enumerate() {
        parent_of(message).map_or(&mut roots, |parent| &mut children[parent]).push(place);
    }
    let (mut shown, mut is_shown) = (Vec::new(), vec![false; messages.len()]);
    // Those in a circle have no root, so each message gets a turn as one.
    for root in roots.into_iter().chain(0..messages.len()) {
        let mut open = vec![(root, 0)];
        while let Some((place, depth)) = open.pop() {
            if !std::mem::replace(&mut is_shown[place], true) {
                shown.push((place, depth));
                open.extend(children[place].iter().rev().map(|&child| (child, depth + 1)));
            }
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_is_shown_once_below_the_processing_that_sent_it() {
        let message = |id, cause, endpoint, sender| Ties { id, cause, endpoint, sender };
        let messages = [
            message("event", None, "A", ""),
            message("event", None, "B", ""),
            message("of b", Some("event"), "C", "B"),
            message("of a", Some("event"), "C", "A"),
            message("orphan", Some("expired"), "C", "A"),
            message("one", Some("other"), "C", "C"),
            message("other", Some("one"), "C", "C"),
        ];
        assert_eq!(arrange(&messages), [(0, 0), (3, 1), (1, 0), (2, 1), (4, 0), (5, 0), (6, 1)]);
    }
}
