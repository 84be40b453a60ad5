//! The matches over time: how many, by which value, or how slow.

use auditorium_contract::value::show_duration;
use maud::{Markup, html};

use super::plot::{self, Plot};
use crate::{
    api::{
        call::Call,
        handlers::Answer,
        page::{
            address::{Address, clause},
            layout, notice, show,
        },
        querying::histogram::{Histogram, histogram},
    },
    message::time::{Ticks, TimeSpan},
    search::{Bucket, groups, labels::Label, language::Field},
};

/// Each view's name, and the parameter that chooses it.
const VIEWS: [(&str, &str, &str); 8] = [
    ("Volume", "by", ""),
    ("By type", "by", "type"),
    ("By endpoint", "by", "endpoint"),
    ("By sender", "by", "sender"),
    ("By host", "by", "host"),
    ("Processing time", "duration", "processing_time"),
    ("Critical time", "duration", "critical_time"),
    ("Delivery time", "duration", "delivery_time"),
];
/// The style sheet has so many colours.
const MOST_SERIES: usize = 6;
const FEWEST_STEPS: usize = 20;
const PERCENTILES: [u64; 3] = [50, 95, 99];

pub async fn part(call: &Call) -> Answer {
    let (address, outcome) = (Address::of_search(call), histogram(call).await);
    // Outside a time range that was asked for, nothing has been counted.
    let outcome =
        if address.get("from").is_empty() && address.get("to").is_empty() { outcome.map(padded) } else { outcome };
    let plain = address.clone().with("by", "").with("duration", "");
    let is_current =
        |name, value: &str| address.get(name) == value && (!value.is_empty() || address.get("duration").is_empty());
    let content = html! {
        div.toolbar {
            nav.tabs aria-label="Views of the chart" {
                @for (title, name, value) in VIEWS {
                    a href=(plain.clone().with(name, value)) aria-current=[is_current(name, value).then_some("true")] { (title) }
                }
            }
            @if let Ok(histogram) = &outcome { (zoom_out(histogram, &address)) }
        }
        // The other views stay within reach when one is refused.
        @match &outcome {
            Ok(histogram) if histogram.buckets.iter().all(|(_, bucket)| bucket.count == 0) => p.blank { "There is nothing to draw." },
            Ok(histogram) => (figure(histogram, &address)),
            Err(refusal) => (notice::refusal(refusal)),
        }
    };
    Ok(layout::part(content))
}

/// With empty steps on either side, or one message would be a bar as wide as the screen.
fn padded(mut histogram: Histogram) -> Histogram {
    let Histogram { buckets, interval, .. } = &mut histogram;
    for _ in 0..FEWEST_STEPS.saturating_sub(buckets.len()) / 2 {
        if let Some((first, last)) = buckets.first().zip(buckets.last()).map(|(first, last)| (first.0, last.0)) {
            buckets.insert(0, (first.before(*interval), Bucket::default()));
            buckets.push((last.after(*interval), Bucket::default()));
        }
    }
    histogram
}

fn zoom_out(Histogram { buckets, interval, .. }: &Histogram, address: &Address) -> Markup {
    let ends = buckets.first().zip(buckets.last()).filter(|_| !address.get("from").is_empty());
    html! {
        @if let Some(((first, _), (last, _))) = ends {
            @let length = last.after(*interval).count() - first.count();
            @let to = Some(Ticks::new(last.count() + length)).filter(|_| !address.get("to").is_empty());
            a.button href=(address.changing("from", Ticks::new(first.count() - length)).with("to", to.map(|it| it.to_string()).unwrap_or_default())) { "Zoom out" }
        }
    }
}

fn figure(histogram: &Histogram, address: &Address) -> Markup {
    let buckets = || histogram.buckets.iter().map(|(_, bucket)| bucket);
    let (legend, plot): (Vec<(String, Option<Address>)>, _) = match (histogram.duration, histogram.by) {
        (Some(_), _) => {
            let percentiles =
                |bucket: &Bucket| PERCENTILES.iter().filter_map(|&it| bucket.durations.percentile(it)).collect();
            (
                PERCENTILES.map(|percent| (format!("p{percent}"), None)).into(),
                Plot::Lines(buckets().map(percentiles).collect()),
            )
        }
        (None, Some(label)) => {
            let mut largest = groups::of(buckets(), label);
            largest.truncate(MOST_SERIES);
            let values: Vec<_> = largest.iter().map(|group| group.value.to_lowercase()).collect();
            let entry = |value: &str| {
                let name = if label == Label::Type { show::short_type(value) } else { value };
                (name.to_owned(), Some(address.and(&clause(Field::Name(label).name(), value))))
            };
            let legend = largest.iter().map(|group| entry(&group.value)).chain([("Others".into(), None)]);
            (legend.collect(), Plot::Stacks(buckets().map(|bucket| stack(bucket, label, &values)).collect()))
        }
        (None, None) => {
            (vec![("Messages".into(), None)], Plot::Bars(buckets().map(|bucket| bucket.count as i64).collect()))
        }
    };
    let show = |value: i64| {
        if histogram.duration.is_some() { show::duration(TimeSpan(value)) } else { show::count(value as u64) }
    };
    html! {
        (plot::draw(&plot, histogram, show))
        div.legend {
            @for (series, (name, target)) in legend.iter().enumerate() {
                span class=(plot.class(series, legend.len())) data-series {
                    @if let Some(target) = target { a href=(target) title="Only these" { bdi { (name) } } } @else { (name) }
                    " " b {}
                }
            }
            span.readout { "Each step is " (show_duration(histogram.interval)) ". Drag to zoom." }
        }
    }
}

/// How many have each of these values in lower case, and then how many have none of them.
fn stack(bucket: &Bucket, label: Label, values: &[String]) -> Vec<i64> {
    let mut counts = vec![0; values.len()];
    for group in groups::of([bucket], label) {
        values
            .iter()
            .position(|value| *value == group.value.to_lowercase())
            .inspect(|&place| counts[place] = group.count as i64);
    }
    counts.push(bucket.count as i64 - counts.iter().sum::<i64>());
    counts
}
