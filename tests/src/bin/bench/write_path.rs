//! The write path alone.

use crate::{
    baseline::Baseline,
    drain::{self, Drain},
    paced::{self, Paced},
    report::{at_least, at_most, table},
};

const NO_SEARCH: [(&str, &str); 1] = [("SearchEngine", "None")];

pub async fn store() {
    const COUNT: usize = 100_000;
    let (prototype, no_search) = (Baseline::measure("prototype", 20_000), Baseline::measure("no-search", COUNT));
    let without_search = Drain::measure(&drain::rig(&NO_SEARCH).await, COUNT).await.row("`SearchEngine=None`");
    let ours = Drain::measure(&drain::rig(&[]).await, COUNT).await;
    table(
        "Storing",
        drain::COLUMNS,
        [prototype.row(), no_search.row(), without_search, ours.row("`SearchEngine=Worker`")],
    );
    at_least("Rate, over `prototype`", ours.rate / prototype.rate, 6.0);
    at_most("Database CPU, over `no-search`", ours.database_micros / no_search.database_micros, 1.0);
    at_most("Peak worker MiB", ours.peak_mib, 128.0);
    println!("- {}", crate::persistence::pressure(&ours).await);
}

pub async fn paced() {
    let mut runs = Vec::new();
    for target in [500, 2000, 5000] {
        runs.push(Paced::measure(&drain::rig(&[]).await, target).await);
    }
    table("Keeping up", paced::COLUMNS, runs.iter().map(Paced::row));
    let worst = runs.iter().map(Paced::shortfall_percent).fold(f64::MIN, f64::max);
    at_most("Largest growth of the backlog, in percent of the offered rate", worst, 1.0);
}
