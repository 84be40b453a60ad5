//! Instants and durations at .NET's resolution of 100 ns, and their spellings.

use std::{
    fmt,
    ops::Sub,
    time::{Duration, SystemTime},
};

use jiff::{
    SignedDuration,
    civil::{DateTime, date},
    fmt::temporal::Pieces,
};
use serde::{Serialize, Serializer};

const PER_SECOND: i64 = 10_000_000;
const PER_MILLISECOND: i64 = PER_SECOND / 1000;
const ORIGIN: DateTime = date(1, 1, 1).at(0, 0, 0, 0);
const UNIX_EPOCH: i64 = 621_355_968_000_000_000;

#[cfg(test)]
thread_local! {
    /// Takes the place of the system clock in a simulation that must repeat. Each reading moves it on a little.
    pub(crate) static SIMULATED_NOW: std::cell::Cell<Option<Ticks>> = const { std::cell::Cell::new(None) };
}

/// An instant in the years 1 to 9999: 100 ns units since 0001-01-01 UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticks(i64);

impl Ticks {
    /// The last instant of the year 9999.
    pub const MAX: Self = Self(3_155_378_975_999_999_999);

    /// The count in one day.
    pub const PER_DAY: i64 = 86_400 * PER_SECOND;

    /// The instant with that count, or the nearest that exists.
    pub fn new(count: i64) -> Self {
        Self(count.clamp(0, Self::MAX.0))
    }

    /// The system clock's time.
    pub fn now() -> Self {
        #[cfg(test)]
        if let Some(now) = SIMULATED_NOW.get() {
            SIMULATED_NOW.set(Some(now.after(Duration::from_micros(20))));
            return now;
        }
        Self(UNIX_EPOCH).after(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    /// The count of 100 ns units.
    pub fn count(self) -> i64 {
        self.0
    }

    /// Whole days since the year 1.
    pub fn day(self) -> i64 {
        self.0 / Self::PER_DAY
    }

    /// The instant `duration` later.
    pub fn after(self, duration: Duration) -> Self {
        Self::new(self.0.saturating_add(TimeSpan::from(duration).0))
    }

    /// The instant `duration` earlier.
    pub fn before(self, duration: Duration) -> Self {
        Self::new(self.0.saturating_sub(TimeSpan::from(duration).0))
    }

    /// From milliseconds since 1970, which is how BSON holds a date.
    pub fn from_unix_millis(millis: i64) -> Self {
        Self::new(millis.saturating_mul(PER_MILLISECOND).saturating_add(UNIX_EPOCH))
    }

    /// Whole milliseconds since 1970.
    pub fn unix_millis(self) -> i64 {
        (self.0 - UNIX_EPOCH).div_euclid(PER_MILLISECOND)
    }

    /// Reads NServiceBus's wire date, or ISO 8601. A time without a zone is UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        // The wire date's separators go unchecked, so unless it has its odd colon ISO 8601 gets the first try.
        if text.len() == 28 && text.as_bytes()[19] == b':' {
            return Self::parse_wire(text);
        }
        Self::parse_iso(text).or_else(|| Self::parse_wire(text))
    }

    /// The same from a URL, where the `+` of an offset arrives as a space unless the client has encoded it.
    pub(crate) fn parse_from_url(text: &str) -> Option<Self> {
        Self::parse(text)
            .or_else(|| text.rsplit_once(' ').and_then(|(time, offset)| Self::parse(&format!("{time}+{offset}"))))
    }

    fn parse_wire(text: &str) -> Option<Self> {
        let bytes: &[u8; 28] = text.as_bytes().try_into().ok()?;
        let number = |start: usize, length: usize| {
            bytes[start..start + length]
                .iter()
                .try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + i32::from(byte - b'0')))
        };
        let pair = |start| number(start, 2).map(|value| value as i8);
        let (year, nanoseconds) = (number(0, 4)? as i16, number(20, 6)? * 1000);
        let civil = DateTime::new(year, pair(5)?, pair(8)?, pair(11)?, pair(14)?, pair(17)?, nanoseconds).ok()?;
        Self::from_civil(civil, 0)
    }

    fn parse_iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let offset = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
        Self::from_civil(pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset)
    }

    // Civil arithmetic, because `jiff::Timestamp` stops a day short of the end of 9999.
    fn from_civil(civil: DateTime, offset_seconds: i32) -> Option<Self> {
        let elapsed = civil.duration_since(ORIGIN) - SignedDuration::from_secs(offset_seconds.into());
        let count = TimeSpan::from(elapsed).0;
        (0..=Self::MAX.0).contains(&count).then_some(Self(count))
    }

    /// The date and time in UTC.
    pub fn civil(self) -> DateTime {
        // From 1970, because jiff adds no duration of more than about 8,000 years.
        let count = self.0 - UNIX_EPOCH;
        let since_1970 = SignedDuration::new(count / PER_SECOND, (count % PER_SECOND) as i32 * 100);
        date(1970, 1, 1).at(0, 0, 0, 0).saturating_add(since_1970)
    }

    /// Writes NServiceBus's wire date.
    pub fn to_wire(self) -> String {
        self.civil().strftime("%Y-%m-%d %H:%M:%S:%6f Z").to_string()
    }
}

/// ISO 8601 in UTC, without trailing zeros.
impl fmt::Display for Ticks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}Z", self.civil())
    }
}

impl Sub for Ticks {
    type Output = TimeSpan;

    fn sub(self, earlier: Self) -> TimeSpan {
        TimeSpan(self.0 - earlier.0)
    }
}

/// A signed duration in 100 ns units.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimeSpan(pub i64);

impl From<SignedDuration> for TimeSpan {
    fn from(duration: SignedDuration) -> Self {
        Self((duration.as_nanos() / 100).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

impl From<Duration> for TimeSpan {
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_nanos() / 100).unwrap_or(i64::MAX))
    }
}

/// .NET's constant format, `[-][d.]hh:mm:ss[.fffffff]`.
impl fmt::Display for TimeSpan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, fraction) = ((self.0 / PER_SECOND).abs(), (self.0 % PER_SECOND).abs());
        if self.0 < 0 {
            formatter.write_str("-")?;
        }
        if seconds >= 86_400 {
            write!(formatter, "{}.", seconds / 86_400)?;
        }
        write!(formatter, "{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)?;
        if fraction > 0 {
            write!(formatter, ".{fraction:07}")?;
        }
        Ok(())
    }
}

impl Serialize for Ticks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for TimeSpan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(text: &str) -> Option<String> {
        Ticks::parse(text).map(|ticks| ticks.to_string())
    }

    #[test]
    fn wire_and_iso_dates_give_the_same_instant() {
        assert_eq!(Ticks::parse("2026-03-14 09:26:53:589793 Z"), Some(Ticks(639_090_772_135_897_930)));
        for text in [
            "2031-04-09 08:15:30:250000 Z",
            "2031/04/09 08.15.30.250000 Z",
            "2031-04-09T10:15:30.250+02:00",
            " 2031-04-09 08:15:30.25\n",
        ] {
            assert_eq!(shown(text).as_deref(), Some("2031-04-09T08:15:30.25Z"), "{text}");
        }
    }

    #[test]
    fn the_first_and_last_instants_are_kept_whole() {
        for text in ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.9999999Z"] {
            assert_eq!(shown(text).as_deref(), Some(text));
        }
    }

    #[test]
    fn what_is_no_date_is_not_read() {
        for text in ["", "soon", "2026-02-30 09:26:53:589793 Z", "0000-12-31T00:00:00Z", "9999-12-31T23:00:00-05:00"] {
            assert_eq!(shown(text), None, "{text}");
        }
    }

    #[test]
    fn durations_are_written_as_dotnet_writes_them() {
        let written = [0, 5_698_930, 7 * 86_400 * PER_SECOND, -12_500_000].map(|count| TimeSpan(count).to_string());
        assert_eq!(written, ["00:00:00", "00:00:00.5698930", "7.00:00:00", "-00:00:01.2500000"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_instant_reads_back(count in 0..=Ticks::MAX.0) {
            prop_assert_eq!(Ticks::parse(&Ticks(count).to_string()), Some(Ticks(count)));
            prop_assert_eq!(Ticks::parse(&Ticks(count).to_wire()), Some(Ticks(count / 10 * 10)));
        }

        #[test]
        fn every_difference_reads_back(first in 0..=Ticks::MAX.0, second in 0..=Ticks::MAX.0) {
            let span = Ticks(first) - Ticks(second);
            prop_assert_eq!(auditorium_contract::value::time_span(&span.to_string()).map(TimeSpan::from), Some(span));
        }

        #[test]
        fn whatever_is_read_lies_in_range(text in r"\d{4}.[01]\d.[0-3]\d.[0-2]\d.[0-6]\d.[0-6]\d.\d{6}..|.{0,40}") {
            prop_assert!(Ticks::parse(&text).is_none_or(|ticks| Ticks::new(ticks.0) == ticks));
        }
    }
}
