//! Draws a histogram as SVG. Every length is a percentage, so it fills any width without stretching its text.

use std::time::Duration;

use maud::{Markup, html};

use crate::{
    api::{
        page::show::{self, percent},
        querying::histogram::Histogram,
    },
    message::time::TimeSpan,
};

const MOST_TIME_LABELS: usize = 7;

/// For each bucket, its value or the value of each series.
pub enum Plot {
    Bars(Vec<i64>),
    /// The last series is all the others together.
    Stacks(Vec<Vec<i64>>),
    /// A bucket without a match has no values.
    Lines(Vec<Vec<i64>>),
}

impl Plot {
    /// What gives a series its colour.
    pub fn class(&self, series: usize, count: usize) -> String {
        if matches!(self, Self::Stacks(_)) && series + 1 == count { "rest".into() } else { format!("s{series}") }
    }
}

/// `show` writes a value for the readout.
pub fn draw(plot: &Plot, histogram: &Histogram, show: impl Fn(i64) -> String) -> Markup {
    let (values, is_lines) = match plot {
        Plot::Bars(counts) => (&Vec::from_iter(counts.iter().map(|&count| vec![count])), false),
        Plot::Stacks(values) => (values, false),
        Plot::Lines(values) => (values, true),
    };
    let height_of =
        |values: &Vec<i64>| if is_lines { values.iter().copied().max().unwrap_or(0) } else { values.iter().sum() };
    let top = round_up(values.iter().map(height_of).max().unwrap_or(0));
    let (x, y) =
        (|place: f64| percent(place, values.len() as f64), |value: i64| percent(top as f64 - value as f64, top as f64));
    let on_axis = |value| if is_lines { show::duration(TimeSpan(value)) } else { show::short_count(value as u64) };
    let width = histogram.interval.as_millis() as i64;
    let first = histogram.buckets.first().map_or(0, |(start, _)| start.unix_millis());
    let readouts =
        serde_json::json!(Vec::from_iter(values.iter().map(|it| Vec::from_iter(it.iter().map(|&it| show(it))))));
    html! {
        div.plot data-first=(first) data-width=(width) data-readouts=(readouts.to_string()) {
            svg role="img" aria-label={ "A chart of " (values.len()) " steps, whose scale reaches " (on_axis(top)) } {
                @for value in [0, top / 2, top] {
                    line.grid x1="0" x2="100%" y1=(y(value)) y2=(y(value)) {}
                    text.y x="-8" y=(y(value)) { (on_axis(value)) }
                }
                @for (place, format) in time_labels(histogram) {
                    line.grid x1=(x(place as f64)) x2=(x(place as f64)) y1="0" y2="100%" {}
                    text.x x=(x(place as f64)) y="100%" dy="16" data-time=(first + place as i64 * width) data-format=(format) {}
                }
                @for (place, own) in values.iter().enumerate() {
                    @for (series, &value) in own.iter().enumerate() {
                        @let (class, middle) = (plot.class(series, own.len()), x(place as f64 + 0.5));
                        @if is_lines {
                            @if let Some(&next) = values.get(place + 1).and_then(|next| next.get(series)) {
                                line class=(class) x1=(middle) y1=(y(value)) x2=(x(place as f64 + 1.5)) y2=(y(next)) {}
                            }
                            circle class=(class) cx=(middle) cy=(y(value)) r="1.5" {}
                        } @else if value > 0 {
                            // A single message must still show.
                            @let (below, height) = (own[..series].iter().sum::<i64>(), (value as f64).max(top as f64 / 100.0));
                            rect class=(class) x=(x(place as f64 + 0.08)) width=(x(0.84))
                                y=(percent((top - below) as f64 - height, top as f64)) height=(percent(height, top as f64)) {}
                        }
                    }
                }
                rect.selection height="100%" width="0" {}
            }
        }
    }
}

/// A round number that has a round half, and is at least `value`.
fn round_up(value: i64) -> i64 {
    let power = 10_i64.pow(value.max(1).ilog10());
    let steps = [10, 12, 16, 20, 30, 40, 50, 60, 80, 100].map(|step: i128| (step * i128::from(power) / 10) as i64);
    steps.into_iter().find(|&top| top >= value && top % 2 == 0).unwrap_or(i64::MAX)
}

/// The buckets whose start is written on the axis, and how much of that time is.
fn time_labels(Histogram { buckets, interval, .. }: &Histogram) -> Vec<(usize, &'static str)> {
    let is_round = |step: &usize| {
        let millis = interval.as_millis() * *step as u128;
        Duration::from_hours(24).as_millis().is_multiple_of(millis) || *interval >= Duration::from_hours(12)
    };
    let steps = [1, 2, 4, 5, 6, 8, 10, 12, 15, 20, 24, 30, 60].into_iter().filter(is_round);
    let step = steps
        .into_iter()
        .find(|step| buckets.len() / step <= MOST_TIME_LABELS)
        .unwrap_or(buckets.len().div_ceil(MOST_TIME_LABELS));
    let format = match (*interval * step as u32).as_secs() {
        0 => "fraction",
        1..60 => "clock",
        60..10_800 => "minute",
        10_800..86_400 => "hour",
        _ => "day",
    };
    let width = TimeSpan::from(*interval).0;
    let is_labelled =
        |place: &usize| buckets[*place].0.count() / width % step as i64 == 0 && place * 30 < buckets.len() * 29;
    (0..buckets.len()).filter(is_labelled).map(|place| (place, format)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_ends_at_a_round_number() {
        assert_eq!([-5, 0, 1, 3, 9, 11, 130, 4100, 81_000].map(round_up), [2, 2, 2, 4, 10, 12, 160, 5000, 100_000]);
        assert_eq!(round_up(i64::MAX), i64::MAX);
    }
}
