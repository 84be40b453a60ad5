//! How many more splits a session may publish before its indexing, and so its ingestion, waits for merging.

use tokio::sync::watch;

/// With this many splits still to be merged, indexing goes on only as fast as merging does.
const MOST_YOUNG_SPLITS: usize = 150;
/// So much of an allowance is kept whatever the backlog. Ended sessions may have left one that takes minutes to merge.
const KEPT: usize = 15;

pub struct SplitAllowance(watch::Sender<usize>);

impl Default for SplitAllowance {
    fn default() -> Self {
        Self(watch::Sender::new(MOST_YOUNG_SPLITS))
    }
}

impl SplitAllowance {
    /// Returns once another split may be published.
    pub async fn available(&self) {
        // The sender is in `self`.
        let _ = self.0.subscribe().wait_for(|&left| left > 0).await;
    }

    pub fn note_published(&self) {
        self.0.send_modify(|left| *left = left.saturating_sub(1));
    }

    /// `young` splits are still to be merged.
    pub fn note_backlog(&self, young: usize) {
        self.0.send_modify(|left| *left = MOST_YOUNG_SPLITS.saturating_sub(young).max(KEPT.min(*left)));
    }

    /// A merge makes room for half as many splits as it has joined, so that a backlog still shrinks.
    pub fn note_merged(&self, parts: usize) {
        self.0.send_modify(|left| *left += parts / 2);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Publishes until indexing would wait, and returns how many splits that was.
    fn use_up(allowance: &SplitAllowance) -> usize {
        std::iter::from_fn(|| allowance.available().now_or_never().map(|()| allowance.note_published())).count()
    }

    #[test]
    fn indexing_waits_once_150_splits_are_to_be_merged() {
        let allowance = SplitAllowance::default();
        allowance.note_backlog(100);
        assert_eq!(use_up(&allowance), 50);
        allowance.note_backlog(150);
        assert_eq!(use_up(&allowance), 0);
    }

    #[test]
    fn behind_a_long_backlog_a_new_session_publishes_a_few_splits_and_then_half_of_what_it_merges() {
        let allowance = SplitAllowance::default();
        allowance.note_backlog(900);
        assert_eq!(use_up(&allowance), 15);
        allowance.note_merged(30);
        allowance.note_backlog(886);
        assert_eq!(use_up(&allowance), 15);
    }
}
