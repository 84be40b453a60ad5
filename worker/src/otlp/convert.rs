//! From Prometheus's metrics to OpenTelemetry's, under the same names.

use std::collections::HashMap;

use opentelemetry_proto::tonic::{
    common::v1::{AnyValue, KeyValue, any_value},
    metrics::v1::{
        AggregationTemporality, Gauge, Histogram, HistogramDataPoint, Metric, NumberDataPoint, Sum, metric::Data,
        number_data_point::Value,
    },
};
use prometheus::proto::{self, MetricFamily, MetricType};

/// The metrics at one time, in nanoseconds since 1970.
pub struct Reading {
    pub families: Vec<MetricFamily>,
    pub time: u64,
}

/// What has happened from `start` until `end`. For cumulative metrics, `start` is empty.
pub fn metrics(start: &Reading, end: &Reading, temporality: AggregationTemporality) -> Vec<Metric> {
    let each = start.families.iter().flat_map(|family| family.get_metric().iter().map(move |it| (family, it)));
    let earlier: HashMap<_, _> = each.map(|(family, series)| (identity(family, series), series)).collect();
    let (times, aggregation_temporality, nothing) =
        ((start.time, end.time), temporality as i32, proto::Metric::default());
    let convert = |family: &MetricFamily| {
        let before = |series| earlier.get(&identity(family, series)).copied().unwrap_or(&nothing);
        let series = family.get_metric().iter();
        let data = match family.get_field_type() {
            MetricType::COUNTER => {
                let increase =
                    |it| number(it, it.get_counter().get_value() - before(it).get_counter().get_value(), times);
                Data::Sum(Sum {
                    data_points: series.map(increase).collect(),
                    aggregation_temporality,
                    is_monotonic: true,
                })
            }
            MetricType::HISTOGRAM => {
                let data_points = series.map(|it| histogram(it, before(it).get_histogram(), times)).collect();
                Data::Histogram(Histogram { data_points, aggregation_temporality })
            }
            _ => Data::Gauge(Gauge {
                data_points: series.map(|it| number(it, it.get_gauge().get_value(), times)).collect(),
            }),
        };
        Metric { name: family.name().into(), description: family.help().into(), data: Some(data), ..Metric::default() }
    };
    end.families.iter().map(convert).collect()
}

pub fn attribute(key: &str, text: &str) -> KeyValue {
    let value = AnyValue { value: Some(any_value::Value::StringValue(text.into())) };
    KeyValue { key: key.into(), value: Some(value), ..KeyValue::default() }
}

fn identity<'a>(family: &'a MetricFamily, series: &'a proto::Metric) -> (&'a str, Vec<&'a str>) {
    (family.name(), series.get_label().iter().map(|label| label.value()).collect())
}

fn attributes(series: &proto::Metric) -> Vec<KeyValue> {
    series.get_label().iter().map(|label| attribute(label.name(), label.value())).collect()
}

fn number(series: &proto::Metric, value: f64, (start_time_unix_nano, time_unix_nano): (u64, u64)) -> NumberDataPoint {
    let (attributes, value) = (attributes(series), Some(Value::AsDouble(value)));
    NumberDataPoint { attributes, start_time_unix_nano, time_unix_nano, value, ..NumberDataPoint::default() }
}

fn histogram(series: &proto::Metric, before: &proto::Histogram, times: (u64, u64)) -> HistogramDataPoint {
    let now = series.get_histogram();
    let earlier = bucket_counts(before).into_iter().chain(std::iter::repeat(0));
    let bucket_counts: Vec<_> = bucket_counts(now).into_iter().zip(earlier).map(|(now, then)| now - then).collect();
    HistogramDataPoint {
        attributes: attributes(series),
        start_time_unix_nano: times.0,
        time_unix_nano: times.1,
        count: bucket_counts.iter().sum(),
        sum: Some(now.get_sample_sum() - before.get_sample_sum()),
        bucket_counts,
        explicit_bounds: now.get_bucket().iter().map(|bucket| bucket.upper_bound()).collect(),
        ..HistogramDataPoint::default()
    }
}

/// A bucket of Prometheus includes those below it, and the last is left out.
fn bucket_counts(histogram: &proto::Histogram) -> Vec<u64> {
    let totals = histogram.get_bucket().iter().map(|it| it.cumulative_count()).chain([histogram.get_sample_count()]);
    totals.scan(0, |below, total| Some(total - std::mem::replace(below, total))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::monitor::Monitor;

    #[test]
    fn a_delta_holds_only_what_came_since_and_each_observation_is_in_one_bucket() {
        let monitor = Monitor::new().unwrap();
        let read = |time, writes: &[f64]| {
            writes.iter().for_each(|&seconds| monitor.metrics.write_duration.observe(seconds));
            monitor.metrics.messages_stored.inc_by(time);
            Reading { families: monitor.metrics.gather(), time }
        };
        let all = metrics(&read(5, &[0.001]), &read(7, &[0.001, 0.02, 100.0]), AggregationTemporality::Delta);
        let data = |name: &str| all.iter().find(|it| it.name.ends_with(name)).unwrap().data.clone().unwrap();
        let (Data::Sum(stored), Data::Histogram(writes)) = (data("stored_total"), data("write_duration_seconds"))
        else {
            unreachable!()
        };
        assert_eq!(stored.data_points[0].value, Some(Value::AsDouble(7.0)));
        assert_eq!(writes.data_points[0].bucket_counts, [1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    }
}
