//! The matches of a query over time.

use std::{ops::RangeInclusive, time::Duration};

use auditorium_contract::value::show_duration;
use auditorium_split::{Number, Value};

use super::{Selection, count, facet, times};
use crate::{
    api::{call::Call, refusal::Refusal},
    message::time::{Ticks, TimeSpan},
    monitor::Fault,
    search::{Aggregation, Bucket, Counted, Query, labels::Label, language::Field},
};

pub const MOST_BUCKETS: i64 = 2000;
/// An interval that is not given is the shortest of these that makes no more than [`USUAL_BUCKETS`].
const INTERVALS: [Duration; 20] = {
    let (second, minute, hour) = (Duration::from_secs, Duration::from_mins, Duration::from_hours);
    [
        Duration::from_millis(10),
        Duration::from_millis(100),
        Duration::from_millis(500),
        second(1),
        second(5),
        second(10),
        second(30),
        minute(1),
        minute(2),
        minute(5),
        minute(15),
        minute(30),
        hour(1),
        hour(3),
        hour(12),
        hour(24),
        hour(7 * 24),
        hour(30 * 24),
        hour(365 * 24),
        hour(36_500 * 24),
    ]
};
const USUAL_BUCKETS: i64 = 125;

pub struct Histogram {
    pub interval: Duration,
    /// Each with its start, in order. Those without a match are there too.
    pub buckets: Vec<(Ticks, Bucket)>,
    pub by: Option<Label>,
    pub duration: Option<Number>,
    pub gap: Option<Fault>,
}

/// The histogram that `q`, `from`, `to`, `interval`, `by` and `duration` ask for.
pub async fn histogram(call: &Call) -> Result<Histogram, Refusal> {
    let (selection, by) = (Selection::of(call)?, facet(call, "by")?);
    let duration = call.read("duration", "processing_time, critical_time or delivery_time", |text| {
        if let Field::Duration(column) = Field::parse(text)? { Some(column) } else { None }
    })?;
    let given = call.read("interval", "a duration of 1ms or more, such as 30s or 5m", |text| {
        times::length(text).filter(|length| *length >= Duration::from_millis(1))
    })?;
    let Some(span) = span(call, &selection).await? else {
        let interval = given.unwrap_or(Duration::from_mins(1));
        return Ok(Histogram { interval, buckets: Vec::new(), by, duration, gap: super::gap(call, None) });
    };
    let interval = given.unwrap_or_else(|| interval_for(&span, USUAL_BUCKETS));
    let (numbers, width) = (buckets_in(&span, interval), TimeSpan::from(interval).0);
    let periods = numbers.end() - numbers.start() + 1;
    if periods > MOST_BUCKETS {
        let least = show_duration(interval_for(&span, MOST_BUCKETS));
        let cure = format!("give an interval of {least} or more, or a shorter time range");
        return Err(Refusal::PastLimit(format!(
            "that makes {periods} buckets, and {MOST_BUCKETS} are allowed; {cure}"
        )));
    }
    let aggregation = Aggregation { width: Some(width), labels: by.into_iter().collect(), duration };
    let query = Query { processed: Some(span), ..selection.query.clone() };
    let Counted { mut buckets, gap } = count(call, &query, &aggregation, periods as usize).await?;
    // The span is that of the candidates, which may reach further than the matches.
    let first = selection.from.map_or(buckets.keys().next().copied(), |_| Some(*numbers.start()));
    let last = end_of(call, &selection).map_or(buckets.keys().last().copied(), |_| Some(*numbers.end()));
    let numbers = first.zip(last).into_iter().flat_map(|(first, last)| first..=last);
    let buckets = numbers.map(|number| (Ticks::new(number * width), buckets.remove(&number).unwrap_or_default()));
    Ok(Histogram { interval, buckets: buckets.collect(), by, duration, gap })
}

/// Where the time axis ends at the earliest. One that starts some time ago reaches to the present.
fn end_of(call: &Call, selection: &Selection) -> Option<Ticks> {
    let is_relative = call.text("from").is_some_and(|text| Ticks::parse_from_url(text).is_none());
    selection.to.or(is_relative.then(Ticks::now))
}

/// `from` and `to`, or where one is missing, the time of the first or the last candidate.
async fn span(call: &Call, selection: &Selection) -> Result<Option<RangeInclusive<Ticks>>, Refusal> {
    let first = if selection.from.is_none() { outermost(call, &selection.query, true).await? } else { selection.from };
    let last = if selection.to.is_none() { outermost(call, &selection.query, false).await? } else { None };
    Ok(first.zip(last.max(end_of(call, selection))).map(|(first, last)| first..=last.max(first)))
}

/// When the first candidate was processed, or else the last.
pub async fn outermost(call: &Call, query: &Query, ascending: bool) -> Result<Option<Ticks>, Refusal> {
    let query = Query { ascending, limit: 1, ..query.clone() };
    let _working = call.reserve_for_search(&query).await?;
    let last = call.storage()?.engine.scan(&query).await?.last;
    Ok(last.and_then(|last| if let Value::Number(time) = last.value { Some(Ticks::new(time)) } else { None }))
}

fn buckets_in(span: &RangeInclusive<Ticks>, interval: Duration) -> RangeInclusive<i64> {
    let width = TimeSpan::from(interval).0;
    span.start().count() / width..=span.end().count() / width
}

fn interval_for(span: &RangeInclusive<Ticks>, most_buckets: i64) -> Duration {
    let fits =
        |interval: &Duration| Some(buckets_in(span, *interval)).is_some_and(|it| it.end() - it.start() < most_buckets);
    INTERVALS.into_iter().find(fits).unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_interval_is_the_shortest_that_makes_few_enough_buckets() {
        let start = Ticks::parse("2026-03-14T09:00:00Z").unwrap();
        let chosen =
            |seconds| show_duration(interval_for(&(start..=start.after(Duration::from_secs(seconds))), USUAL_BUCKETS));
        assert_eq!([0, 60, 900, 3600, 86_400, 7 * 86_400].map(chosen), ["10ms", "500ms", "10s", "30s", "15m", "3h"]);
        assert_eq!(show_duration(interval_for(&(Ticks::default()..=Ticks::MAX), USUAL_BUCKETS)), "36500d");
    }
}
