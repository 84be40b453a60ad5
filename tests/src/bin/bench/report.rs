//! Results as Markdown on standard output; progress on standard error.

use std::fmt::Display;

pub fn progress(step: impl Display) {
    eprintln!("... {step}");
}

pub fn table(title: &str, columns: &str, rows: impl IntoIterator<Item = String>) {
    println!("\n## {title}\n\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
    rows.into_iter().for_each(|row| println!("| {row} |"));
    println!();
}

pub fn at_least(what: &str, value: f64, target: f64) {
    verdict(what, value, "at least", target, value >= target);
}

pub fn at_most(what: &str, value: f64, target: f64) {
    verdict(what, value, "at most", target, value <= target);
}

fn verdict(what: &str, value: f64, relation: &str, target: f64, is_met: bool) {
    println!("- {what}: {value:.2} ({relation} {target}: {})", if is_met { "met" } else { "MISSED" });
}
