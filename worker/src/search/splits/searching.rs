//! Answers queries from the splits and segments of the present manifest.

use std::{collections::BTreeMap, io, sync::Arc};

use auditorium_split::{
    Column, Damage, Filter, Judge, Number, Order, SearchResult, Searcher, Segment, SplitMetadata, SplitQuery, Tag,
    Text, Value,
};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{
    SplitEngine,
    compiling::{Compiled, compile},
    judging::RecordJudge,
    off_runtime,
};
use crate::{
    message::{ids::StorageKey, time::Ticks},
    monitor::{Fault, Reason},
    search::{
        Aggregation, Counted, Page, Positions, Query, Scanned, Sort, Unanswerable, fetching, sortable, terms::Term,
    },
    store::Deadline,
};

impl Query {
    /// About the most memory that finding its page takes.
    pub(crate) fn working_bytes(&self) -> usize {
        let filter = self.expression.as_ref().and_then(|expression| compile(expression, true).filter);
        let reading = if filter.as_ref().is_some_and(Filter::has_checks) { fetching::WORKING_BYTES } else { 0 };
        SplitQuery { filter, ..split_query(self) }.working_bytes() + reading
    }
}

/// All but its expression.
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
        processed: query.processed.as_ref().map(|range| range.start().count()..=range.end().count()),
        filter: None,
        after: query.after.clone(),
        without_total: query.without_total,
        without_system_messages: query.without_system_messages,
        order: Order { column, ascending: query.ascending },
        skip: query.skip,
        limit: query.limit,
    }
}

impl SplitEngine {
    fn prepare(&self, query: &Query) -> (SplitQuery, Option<Arc<dyn Judge>>) {
        let compiled = query.expression.as_ref().map(|expression| compile(expression, self.with_bodies));
        let Compiled { filter, tests } = compiled.unwrap_or_default();
        if query.search.is_some() || filter.is_some() {
            self.monitor.metrics.searches.with_label_values(&["splits"]).inc();
        }
        let judge = self.source.clone().map(|source| {
            let (ledger, catalogue, runtime) = (self.ledger.clone(), self.catalogue.clone(), Handle::current());
            Arc::new(RecordJudge { tests, source, ledger, catalogue, deadline: query.deadline, runtime }) as _
        });
        (SplitQuery { filter, ..split_query(query) }, judge)
    }

    pub(super) async fn find_page(&self, query: &Query) -> Result<Page, Unanswerable> {
        let (deadline, (query, judge)) = (query.deadline, self.prepare(query));
        let (SearchResult { keys, total }, gap) = self.search(deadline, judge, move |it| it.find(&query)).await?;
        Ok(Page { keys: keys.into_iter().map(StorageKey).collect(), total, gap })
    }

    pub(super) async fn find_positions(&self, query: &Query) -> Result<Positions, Unanswerable> {
        let (deadline, (query, judge)) = (query.deadline, self.prepare(query));
        let ((page, total), gap) = self.search(deadline, judge, move |it| it.find_positions(&query)).await?;
        Ok(Positions { page, total, gap })
    }

    /// The index alone names the candidates. Records are then read only in the time that those span.
    pub(super) async fn scan_candidates(&self, query: &Query) -> Result<Scanned, Unanswerable> {
        let (mut exact, judge) = self.prepare(&Query { without_total: true, ..query.clone() });
        if let Some(Value::Number(time)) = exact.after.as_ref().map(|after| after.value.clone()) {
            narrow(&mut exact, time, false);
        }
        let scan = move |searcher: &Searcher| {
            let filter = exact.filter.as_ref().map(Filter::without_checks);
            let mut page = searcher.find_positions(&SplitQuery { filter, ..exact.clone() })?.0;
            let (last, is_full) = (page.last().cloned(), page.len() >= exact.limit);
            if let Some(last) = last.as_ref().filter(|_| exact.filter.as_ref().is_some_and(Filter::has_checks)) {
                let mut exact = exact.clone();
                if let Value::Number(time) = last.value {
                    narrow(&mut exact, time, true);
                }
                page = searcher.find_positions(&exact)?.0;
                page.retain(|position| if exact.order.ascending { position <= last } else { position >= last });
            }
            Ok((page, last.filter(|_| is_full)))
        };
        let ((page, last), gap) = self.search(query.deadline, judge, scan).await?;
        Ok(Scanned { keys: page.into_iter().map(|position| StorageKey(position.key)).collect(), last, gap })
    }

    pub(super) async fn count_matches(
        &self,
        query: &Query,
        aggregation: &Aggregation,
    ) -> Result<Counted, Unanswerable> {
        let (deadline, (query, judge), aggregation) = (query.deadline, self.prepare(query), aggregation.clone());
        let (buckets, gap) = self.search(deadline, judge, move |it| it.aggregate(&query, &aggregation)).await?;
        Ok(Counted { buckets, gap })
    }

    pub(super) async fn count_by_day(
        &self,
        endpoint: &str,
        deadline: Deadline,
    ) -> Result<BTreeMap<i64, u64>, Unanswerable> {
        let tags = vec![Tag::Receiver(endpoint).hash()];
        let query = SplitQuery { tags, without_system_messages: true, ..SplitQuery::default() };
        let by_day = Aggregation { width: Some(Ticks::PER_DAY), ..Aggregation::default() };
        let (days, _) = self.search(deadline, None, move |searcher| searcher.aggregate(&query, &by_day)).await?;
        Ok(days.into_iter().map(|(day, bucket)| (day, bucket.count)).collect())
    }

    pub(super) async fn has_only_sent(&self, endpoint: &str, deadline: Deadline) -> Result<bool, Unanswerable> {
        let name = endpoint.to_owned();
        let ask = move |searcher: &Searcher| {
            Ok(!searcher.has_any(Tag::Receiver(&name))? && searcher.has_any(Tag::Sender(&name))?)
        };
        Ok(self.search(deadline, None, ask).await?.0)
    }

    /// Gives the answer, with what it misses. If a split or a segment is damaged, it asks again without it.
    pub(super) async fn search<T, F>(
        &self,
        deadline: Deadline,
        judge: Option<Arc<dyn Judge>>,
        mut ask: F,
    ) -> Result<(T, Option<Fault>), Unanswerable>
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
                erased: self.being_erased(&manifest).await?,
                judge: judge.clone(),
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

/// Makes `time` the start of a query that is in the order of processing, or with `is_end`, its end.
fn narrow(query: &mut SplitQuery, time: i64, is_end: bool) {
    if query.order.column == Column::Number(Number::ProcessedAt) {
        let (from, to) = query.processed.take().map_or((i64::MIN, i64::MAX), |range| range.into_inner());
        query.processed = Some(if query.order.ascending == is_end { from..=to.min(time) } else { from.max(time)..=to });
    }
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> Fault {
    Fault::new(Reason::Error, format_args!("cannot read the search index: {cause}"))
}
