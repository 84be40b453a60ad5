//! Turns finished deliveries into as few acknowledgements as is safe.

use std::collections::BTreeSet;

use amq_protocol::protocol::basic::Ack;

/// The delivery tags of one channel that are not acknowledged yet.
#[derive(Default)]
pub struct Unacknowledged(BTreeSet<u64>);

impl Unacknowledged {
    pub fn add(&mut self, tag: u64) {
        self.0.insert(tag);
    }

    /// A multiple-acknowledge covers every lower tag, so it serves only the run of tags below all unfinished ones.
    pub fn finish(&mut self, tags: impl Iterator<Item = u64>) -> Vec<Ack> {
        let mut finished: Vec<u64> = tags.filter(|tag| self.0.remove(tag)).collect();
        finished.sort_unstable();
        let lowest_unfinished = self.0.first().copied().unwrap_or(u64::MAX);
        let (prefix, rest) = finished.split_at(finished.partition_point(|&tag| tag < lowest_unfinished));
        let multiple = prefix.last().map(|&delivery_tag| Ack { delivery_tag, multiple: true });
        multiple.into_iter().chain(rest.iter().map(|&delivery_tag| Ack { delivery_tag, multiple: false })).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn delivered(count: u64) -> Unacknowledged {
        Unacknowledged((1..=count).collect())
    }

    #[test]
    fn a_finished_prefix_takes_one_acknowledgement() {
        assert_eq!(delivered(9).finish(1..=5), [Ack { delivery_tag: 5, multiple: true }]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_broker_forgets_exactly_what_has_finished(
            order in Just((1..=40).collect::<Vec<u64>>()).prop_shuffle(),
            batch in 1..10_usize,
        ) {
            let mut ours = delivered(40);
            let mut brokers = delivered(40).0;
            for tags in order.chunks(batch) {
                for ack in ours.finish(tags.iter().copied()) {
                    prop_assert!(brokers.remove(&ack.delivery_tag), "an unknown tag closes the channel");
                    brokers.retain(|&tag| !ack.multiple || tag > ack.delivery_tag);
                }
                prop_assert_eq!(&brokers, &ours.0);
            }
            prop_assert!(brokers.is_empty());
        }
    }
}
