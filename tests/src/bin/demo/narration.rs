//! How the demo speaks.

use std::{
    io::{IsTerminal, stdout},
    time::Instant,
};

/// Whether a person is watching.
pub fn is_watched() -> bool {
    stdout().is_terminal()
}

pub fn heading(text: &str) {
    let is_plain = !is_watched() || std::env::var_os("NO_COLOR").is_some();
    if is_plain { println!("\n== {text}") } else { println!("\n\x1b[1m== {text}\x1b[0m") }
}

pub fn say(text: &str) {
    text.lines().for_each(|line| println!("   {line}"));
}

/// Announces `work`, and says how long it took.
pub async fn step<T>(text: &str, work: impl Future<Output = T>) -> T {
    heading(text);
    let began = Instant::now();
    let outcome = work.await;
    say(&format!("({:.1} s)", began.elapsed().as_secs_f64()));
    outcome
}
