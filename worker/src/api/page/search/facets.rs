//! The most frequent values among the matches, and those that complete a field.

use maud::{Markup, html};

use crate::{
    api::{
        answer,
        call::Call,
        handlers::{Answer, query::MOST_VALUES},
        page::{
            address::{Address, clause},
            layout, notice, show,
        },
        querying::{self, FACETS, Selection},
    },
    search::{
        Aggregation,
        groups::{self, Group},
        labels::Label,
        language::{Field, quoted},
    },
};

const SHOWN_AT_FIRST: usize = 5;
const MOST_SHOWN: usize = 30;

pub async fn part(call: &Call) -> Answer {
    let (address, aggregation) =
        (Address::of_search(call), Aggregation { labels: FACETS.into(), ..Aggregation::default() });
    let buckets = querying::count(call, &Selection::of(call)?.query, &aggregation, 1).await?.buckets;
    let total = buckets.values().map(|bucket| bucket.count).sum();
    Ok(layout::part(html! {
        @for label in FACETS {
            @let groups = groups::of(buckets.values(), label);
            @let (first, more) = groups[..groups.len().min(MOST_SHOWN)].split_at(groups.len().min(SHOWN_AT_FIRST));
            h2 { (notice::sentence(Field::Name(label).name()).trim_end_matches('.')) span { (show::count(groups.len() as u64)) } }
            (list(label, first, total, &address))
            @if !more.is_empty() { details { summary { (more.len()) " more" } (list(label, more, total, &address)) } }
        }
    }))
}

fn list(label: Label, groups: &[Group], total: u64, address: &Address) -> Markup {
    html! {
        @if groups.is_empty() { p.none { "None" } } @else {
            ul {
                @for Group { value, count } in groups {
                    @let clause = clause(Field::Name(label).name(), value);
                    li {
                        (show::share(*count, total))
                        a.only href=(address.and(&clause)) title={ "Only " (value) } {
                            bdi { (if label == Label::Type { show::short_type(value) } else { value }) }
                        }
                        span { (show::count(*count)) }
                        a.without href=(address.and(&format!("-{clause}"))) title="Leave out" aria-label={ "Leave out " (value) } { "−" }
                    }
                }
            }
        }
    }
}

/// The values of `field`, each as it is written in a query.
pub async fn values(call: &Call) -> Answer {
    let labels = Vec::from_iter(querying::facet(call, "field")?);
    let aggregation = Aggregation { labels, ..Aggregation::default() };
    let buckets = querying::count(call, &Selection::of(call)?.query, &aggregation, 1).await?.buckets;
    let groups = aggregation.labels.iter().flat_map(|&label| groups::of(buckets.values(), label));
    Ok(answer::json(&Vec::from_iter(groups.take(MOST_VALUES).map(|group| quoted(&group.value, false)))))
}
