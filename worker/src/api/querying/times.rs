//! The times and lengths of time in a request.

use std::time::Duration;

use auditorium_contract::value;

use crate::message::time::Ticks;

/// An instant, or one relative to `now`: `now`, `-15m`, `now-15m` or `now+1h`.
pub fn time(text: &str, now: Ticks) -> Option<Ticks> {
    let lower = text.trim().to_lowercase();
    let (names_now, offset) = lower.strip_prefix("now").map_or((false, &*lower), |rest| (true, rest));
    // A `+` arrives as a space unless the client has encoded it.
    match offset.trim_start().strip_prefix('-') {
        Some(before) => length(before).map(|length| now.before(length)),
        None if names_now && offset.is_empty() => Some(now),
        None if names_now || offset.starts_with('+') => {
            length(offset.trim_start_matches([' ', '+'])).map(|it| now.after(it))
        }
        None => Ticks::parse_from_url(text),
    }
}

/// The settings read a bare number as days, which nobody means here.
pub fn length(text: &str) -> Option<Duration> {
    value::duration(text).ok().filter(|_| text.trim().parse::<f64>().is_err())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_absolute_or_counts_from_now() {
        let now = Ticks::parse("2026-03-14T09:15:00Z").unwrap();
        for text in
            ["-15m", "NOW-15m", "now - 15 min", "2026-03-14T09:00:00Z", "2026-03-14 10:00 01:00", "2026-03-14 09:00"]
        {
            assert_eq!(time(text, now), Ticks::parse("2026-03-14T09:00:00Z"), "{text}");
        }
        assert_eq!(
            ["now", "now 0s", "now+1h", "+1h"].map(|it| time(it, now).unwrap() > now),
            [false, false, true, true]
        );
        assert_eq!(["-15", "15m", "soon", "nowhere"].map(|it| time(it, now)), [None; 4]);
    }
}
