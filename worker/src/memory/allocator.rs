//! Watches how much the process holds, and tells the allocator how soon to give freed memory back to the system.
//!
//! Giving it back at once costs a query a third of its time, in page faults. But with any delay, even 1 ms, the worst load
//! takes about 90 MiB more. So there is a delay only while the worker is far from its limit.

use std::{ffi::c_long, fs, io, thread, time::Duration};

use mimalloc::sys::mi_option_purge_delay;

const DELAY_MILLIS: c_long = 2;
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// `on_measure` is told the bytes that are held. It has a thread of its own, as the runtime is busiest when memory grows.
pub fn watch(limit: usize, on_measure: impl Fn(usize) + Send + 'static) -> io::Result<()> {
    let watch = move || {
        loop {
            let pages = fs::read_to_string("/proc/self/statm").ok().as_deref().and_then(pages_held);
            let held = pages.map(|pages| pages * rustix::param::page_size());
            let delay = purge_delay(held, limit);
            if delay != mimalloc::option_get(mi_option_purge_delay) {
                mimalloc::option_set(mi_option_purge_delay, delay);
                mimalloc::collect(true);
            }
            on_measure(held.unwrap_or(0));
            thread::sleep(CHECK_EVERY);
        }
    };
    thread::Builder::new().name("memory".into()).spawn(watch).map(drop)
}

/// The second number is the resident pages. The third is those of files, which the system can drop.
fn pages_held(statm: &str) -> Option<usize> {
    let mut numbers = statm.split_whitespace().map_while(|number| number.parse::<usize>().ok());
    numbers.nth(1)?.checked_sub(numbers.next()?)
}

fn purge_delay(held: Option<usize>, limit: usize) -> c_long {
    if held.is_some_and(|held| held < limit / 3) { DELAY_MILLIS } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_memory_is_kept_only_below_a_third_of_the_limit() {
        let samples = ["9000 399 100 7 0 80 0\n", "9000 400 100 7 0 80 0\n", ""];
        assert_eq!(samples.map(|statm| purge_delay(pages_held(statm), 900)), [DELAY_MILLIS, 0, 0]);
    }
}
