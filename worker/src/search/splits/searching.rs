//! Answers queries from the splits and segments of the present manifest.

use std::{collections::BTreeMap, io, sync::Arc};

use auditorium_split::{
    Column, Damage, Number, Order, SearchResult, Searcher, Segment, SplitMetadata, SplitQuery, Tag, Text,
};
use tokio_util::sync::CancellationToken;

use super::{SplitEngine, off_runtime};
use crate::{
    message::{ids::StorageKey, time::Ticks},
    monitor::{Fault, Reason},
    search::{Page, Query, Sort, Unanswerable, sortable, terms::Term},
    store::Deadline,
};

impl Query {
    /// About the most memory that finding its page takes.
    pub(crate) fn working_bytes(&self) -> usize {
        split_query(self).working_bytes()
    }
}

fn split_query(query: &Query) -> SplitQuery {
    let tags = [query.conversation.as_deref().map(Tag::Conversation), query.endpoint.as_deref().map(Tag::Receiver)];
    let column = match query.sort {
        Sort::TimeSent => Column::Number(Number::TimeSent),
        Sort::ProcessedAt => Column::Number(Number::ProcessedAt),
        Sort::CriticalTime => Column::Number(Number::CriticalTime),
        Sort::ProcessingTime => Column::Number(Number::ProcessingTime),
        Sort::DeliveryTime => Column::Number(Number::DeliveryTime),
        Sort::Status => Column::Number(Number::Status),
        Sort::MessageType => Column::Text(Text::MessageType),
        Sort::MessageId => Column::Text(Text::MessageId),
    };
    SplitQuery {
        phrases: query.search.as_ref().map(|search| search.terms.iter().flat_map(Term::phrases).collect()),
        tags: tags.into_iter().flatten().map(Tag::hash).collect(),
        message_id: query.message_id.as_ref().map(|filter| (sortable(&filter.id), filter.is_wanted)),
        sent: query.sent.as_ref().map(|sent| sent.start().count()..=sent.end().count()),
        without_system_messages: query.without_system_messages,
        order: Order { column, ascending: query.ascending },
        skip: query.skip,
        limit: query.limit,
    }
}

impl SplitEngine {
    pub(super) async fn find_page(&self, query: &Query) -> Result<Page, Unanswerable> {
        if query.search.is_some() {
            self.monitor.metrics.searches.with_label_values(&["splits"]).inc();
        }
        let (deadline, query) = (query.deadline, split_query(query));
        let (SearchResult { keys, total }, gap) = self.search(deadline, move |searcher| searcher.find(&query)).await?;
        Ok(Page { keys: keys.into_iter().map(StorageKey).collect(), total, gap })
    }

    pub(super) async fn count_by_day(
        &self,
        endpoint: &str,
        deadline: Deadline,
    ) -> Result<BTreeMap<i64, u64>, Unanswerable> {
        let tags = vec![Tag::Receiver(endpoint).hash()];
        let query = SplitQuery { tags, without_system_messages: true, ..SplitQuery::default() };
        let count = move |searcher: &Searcher| searcher.histogram(&query, Number::ProcessedAt, Ticks::PER_DAY);
        Ok(self.search(deadline, count).await?.0)
    }

    pub(super) async fn has_only_sent(&self, endpoint: &str, deadline: Deadline) -> Result<bool, Unanswerable> {
        let name = endpoint.to_owned();
        let ask = move |searcher: &Searcher| {
            Ok(!searcher.has_any(Tag::Receiver(&name))? && searcher.has_any(Tag::Sender(&name))?)
        };
        Ok(self.search(deadline, ask).await?.0)
    }

    /// Gives the answer, with what it misses. If a split or a segment is damaged, it asks again without it.
    async fn search<T, F>(&self, deadline: Deadline, mut ask: F) -> Result<(T, Option<Fault>), Unanswerable>
    where
        T: Send + 'static,
        F: Fn(&Searcher) -> io::Result<T> + Send + 'static,
    {
        let abandoned = CancellationToken::new();
        let _abandon_when_dropped = abandoned.clone().drop_guard();
        loop {
            let (manifest, catalogue) = self.catalogue.current(&*self.ledger, deadline).await?;
            let (now, abandoned) = (Ticks::now(), abandoned.clone());
            let is_broken = |segment: &Arc<Segment>| segment.damage() == Some(Damage::Index);
            let is_searchable = |split: &&SplitMetadata| split.is_readable() && !split.has_expired(now.count());
            let searcher = Searcher {
                splits: manifest.visible().filter(is_searchable).cloned().collect(),
                segments: catalogue.live(now).map(|it| &it.segment).filter(|it| !is_broken(it)).cloned().collect(),
                filters: catalogue.filters(now).map(|it| it.segment.clone()).collect(),
                context: self.searcher_context.clone(),
                now: now.count(),
                is_cancelled: Box::new(move || abandoned.is_cancelled()),
            };
            let (outcome, searched);
            (outcome, ask, searched) =
                off_runtime(move || (ask(&searcher), ask, searcher)).await.map_err(unreadable)?;
            let Searcher { splits, segments, .. } = searched;
            match outcome {
                Ok(answer) => return Ok((answer, manifest.gap(now).or_else(|| catalogue.gap(now)))),
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {
                    return Err(Unanswerable::Unsupported(error.to_string()));
                }
                Err(_) if self.mark_broken(&splits).await || segments.iter().any(is_broken) => {}
                Err(error) => return Err(error.downcast().unwrap_or_else(unreadable).into()),
            }
        }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Fault {
    Fault::new(Reason::Error, format_args!("cannot read the search index: {cause}"))
}
