//! Finds the rows of a split or a segment that match a query.

use std::{cell::Cell, io, ops::Range};

use super::{
    filter::Filter,
    request::{Pattern, SplitQuery},
    rows::Rows,
    source::Source,
};
use crate::{
    columns::{Key, Number},
    schema::Tag,
    summary::{Label, Labels},
};

pub struct Matcher<'a, S> {
    source: &'a S,
    /// If present, no record is read. What reading would cost is added here, and no row goes that a record
    /// would decide on, so later tests are not counted as cheaper than they may be.
    cost: Option<&'a Cell<u64>>,
}

impl<'a, S: Source> Matcher<'a, S> {
    pub fn new(source: &'a S) -> Self {
        Self { source, cost: None }
    }

    pub fn estimating(source: &'a S, cost: &'a Cell<u64>) -> Self {
        Self { source, cost: Some(cost) }
    }

    /// The rows that match, and have neither expired nor been erased.
    pub async fn matches(&self, query: &SplitQuery) -> io::Result<Rows> {
        self.matches_among(query, Rows::all(self.source.rows())).await
    }

    pub async fn matches_among(&self, query: &SplitQuery, mut rows: Rows) -> io::Result<Rows> {
        let source = self.source;
        if let Some(processed) = &query.processed {
            source.keep_within(Number::ProcessedAt, processed, &mut rows).await?;
        }
        for &tag in &query.tags {
            self.keep(&Filter::Tag(tag), &mut rows).await?;
        }
        if let Some(phrases) = &query.phrases {
            self.keep_with_phrase(phrases, &mut rows).await?;
        }
        if query.without_system_messages && source.has_system_rows() && !rows.is_empty() {
            rows.remove_those_in(&source.tagged(Tag::System.hash()).await?);
        }
        if let Some(sent) = &query.sent {
            source.keep_within(Number::TimeSent, sent, &mut rows).await?;
        }
        if let Some((id, is_wanted)) = query.message_id.as_ref().filter(|_| !rows.is_empty()) {
            source.keep_by_id(id, *is_wanted, &mut rows).await?;
        }
        source.keep_within(Number::Expiry, &(source.searcher().now + 1..=i64::MAX), &mut rows).await?;
        if !rows.is_empty() {
            source.searcher().erased.rows_in(source).await?.iter().for_each(|&row| rows.remove(row));
        }
        if let Some(filter) = &query.filter {
            self.keep(filter, &mut rows).await?;
        }
        Ok(rows)
    }

    async fn keep(&self, filter: &Filter, rows: &mut Rows) -> io::Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        match filter {
            Filter::All(parts) => {
                for part in parts {
                    Box::pin(self.keep(part, rows)).await?;
                }
            }
            Filter::Any(parts) => {
                let (mut failing, cost_before) = (rows.clone(), self.cost.map(Cell::get));
                for part in parts {
                    self.remove(part, &mut failing).await?;
                }
                if self.cost.map(Cell::get) == cost_before {
                    rows.remove_those_in(&failing);
                }
            }
            Filter::Not(inner) => self.remove(inner, rows).await?,
            Filter::Phrases(phrases) => self.keep_with_phrase(phrases, rows).await?,
            Filter::Tag(tag) => rows.keep_those_in(&self.source.tagged(*tag).await?),
            Filter::Within(column, range) => self.source.keep_within(*column, range, rows).await?,
            Filter::Label(label, test) => self.keep_labelled(*label, *test, rows).await?,
            Filter::Check(test) => {
                let judge = self.source.searcher().judge()?;
                self.keep_by_records(rows, |keys| judge.passing(*test, keys)).await?;
            }
        }
        Ok(())
    }

    async fn remove(&self, filter: &Filter, rows: &mut Rows) -> io::Result<()> {
        let (mut matching, cost_before) = (rows.clone(), self.cost.map(Cell::get));
        Box::pin(self.keep(filter, &mut matching)).await?;
        if self.cost.map(Cell::get) == cost_before {
            rows.remove_those_in(&matching);
        }
        Ok(())
    }

    async fn keep_with_phrase(&self, phrases: &[Vec<Pattern>], rows: &mut Rows) -> io::Result<()> {
        let mut found = Rows::none(self.source.rows());
        for phrase in phrases.iter().filter(|_| !rows.is_empty()) {
            self.source.add_phrase(phrase, &mut found).await?;
        }
        rows.keep_those_in(&found);
        Ok(())
    }

    async fn keep_labelled(&self, label: Label, test: usize, rows: &mut Rows) -> io::Result<()> {
        let judge = self.source.searcher().judge()?;
        let Some(summary) = self.source.summary().await? else {
            let passes = |(key, labels): (_, Labels)| judge.accepts(test, &labels[label as usize]).then_some(key);
            let passing = |keys: &[_]| Ok(judge.labels(keys)?.into_iter().filter_map(passes).collect());
            return self.keep_by_records(rows, passing).await;
        };
        let accepted = summary.accepted(label, |value| judge.accepts(test, value));
        if !accepted.codes.contains(&false) {
            return Ok(());
        }
        if !accepted.codes.contains(&true) {
            *rows = Rows::none(self.source.rows());
            return Ok(());
        }
        let candidates = rows.clone();
        let keep = |_, stripe: Range<usize>, codes: &[u16]| {
            rows.keep_by(stripe.start, codes, |code| accepted.has(code));
            Ok(())
        };
        self.source.each_stripe(&summary, &[label], &candidates, keep).await
    }

    async fn keep_by_records(
        &self,
        rows: &mut Rows,
        passing: impl Fn(&[Key]) -> io::Result<Vec<Key>>,
    ) -> io::Result<()> {
        if let Some(cost) = self.cost {
            cost.update(|cost| cost + self.source.cost_of(rows));
            return Ok(());
        }
        let mut kept = Rows::none(self.source.rows());
        let ask = |keys: &[_]| Ok(passing(keys)?.into_iter().map(|key| (key, ())).collect());
        self.source.each_answer(rows, ask, |row, ()| kept.insert(row)).await?;
        *rows = kept;
        Ok(())
    }
}
