//! Reads values as people type them. Each error completes the sentence "the value is wrong: ...".

use std::{net::IpAddr, time::Duration};

use ipnet::IpNet;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use url::Url;

/// Why a value was refused, with what to write instead.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub String);

impl From<&str> for InvalidValue {
    fn from(reason: &str) -> Self {
        Self(reason.to_owned())
    }
}

/// Removes what editors, Secrets and env files leave around a value: white space, a byte order mark, quotes.
pub fn clean(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    // The outer quotes of `"a"."b"` are no pair, but those of `"a="b""` are.
    let is_enclosed =
        |inside: &str, quote| inside.split_once(quote).is_none_or(|(start, _)| start.trim_end().ends_with('='));
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| is_enclosed(inside, quote));
    ['"', '\''].into_iter().find_map(inside).map_or(text, str::trim)
}

/// Reads `true`, `yes`, `on` or `1`, and their opposites, in any case.
pub fn boolean(text: &str) -> Result<bool, InvalidValue> {
    match clean(text).to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("use true or false".into()),
    }
}

/// Reads a whole number, with or without separators between its thousands.
pub fn count(text: &str) -> Result<u32, InvalidValue> {
    let groups: Vec<&str> = clean(text).split([',', '_', ' ']).collect();
    let well_grouped = groups.iter().skip(1).all(|group| group.len() == 3);
    groups.concat().parse().ok().filter(|_| well_grouped).ok_or_else(|| "use a whole number, such as 2000".into())
}

/// Reads a number of bytes: `102400`, `100Ki`, `100 KiB`, or `100 kB` for 100,000.
pub fn size(text: &str) -> Result<u64, InvalidValue> {
    let text = clean(text);
    count(text)
        .map(u64::from)
        .or_else(|_| text.parse::<bytesize::ByteSize>().map(|size| size.as_u64()))
        .map_err(|_| "use a number of bytes, such as 102400 or 100Ki".into())
}

/// Reads a cap on the size of what is stored. It needs a unit, and `least` bytes or more.
pub fn storage_size(text: &str, least: u64) -> Result<u64, InvalidValue> {
    let advice = || InvalidValue(format!("use a size with a unit, such as 500Gi, of {}Mi or more", least >> 20));
    let has_unit = clean(text).ends_with(char::is_alphabetic);
    size(text).ok().filter(|&bytes| has_unit && bytes >= least).ok_or_else(advice)
}

/// Reads the address of an audit instance, with or without `/api`, and gives that of its API.
pub fn api_url(text: &str) -> Result<Url, InvalidValue> {
    let mut url = http_url(text)?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err("use an address without a user, a password or a query".into());
    }
    let path = url.path().trim_end_matches('/');
    let path = if path.to_lowercase().ends_with("/api") { path.to_owned() } else { format!("{path}/api") };
    url.set_path(&path);
    url.set_fragment(None);
    Ok(url)
}

/// Reads the name of an Azure Storage container, in any case.
pub fn container_name(text: &str) -> Result<String, InvalidValue> {
    let name = clean(text).to_lowercase();
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_valid = (3..=63).contains(&name.len()) && name.split('-').all(is_word);
    is_valid.then_some(name).ok_or_else(|| "use 3 to 63 letters, digits and single dashes between them".into())
}

/// Reads the name of an S3 bucket, in any case. Every name of an Azure Storage container is one too.
pub fn bucket_name(text: &str) -> Result<String, InvalidValue> {
    let name = clean(text).to_lowercase();
    let is_label = |label: &str| {
        let is_made_well = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_made_well && !label.is_empty() && label.trim_matches('-') == label
    };
    let is_valid = (3..=63).contains(&name.len()) && name.split('.').all(is_label);
    is_valid.then_some(name).ok_or_else(|| "use 3 to 63 letters and digits, with dashes or dots between them".into())
}

/// Reads items that are split by `,`, `;` or white space.
pub fn list<T>(text: &str, item: impl Fn(&str) -> Result<T, InvalidValue>) -> Result<Vec<T>, InvalidValue> {
    let items = clean(text).split(|c: char| c == ',' || c == ';' || c.is_whitespace());
    items.map(clean).filter(|text| !text.is_empty()).map(item).collect()
}

/// Reads an `http` or `https` URL.
pub fn http_url(text: &str) -> Result<Url, InvalidValue> {
    let url = Url::parse(clean(text)).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or_else(|| "use a URL that starts with http:// or https://".into())
}

/// Reads a URL, and keeps its scheme, host and port.
pub fn origin(text: &str) -> Result<String, InvalidValue> {
    Ok(http_url(text)?.origin().ascii_serialization())
}

/// Stands for the id in a [`trace_url`].
pub const TRACE_ID: &str = "{traceId}";

/// Reads the address of a trace. Without a placeholder, the id comes at its end.
pub fn trace_url(text: &str) -> Result<String, InvalidValue> {
    let text = clean(text);
    http_url(text)?;
    let is_placeholder = |start: usize, end: usize| {
        ["traceid", "trace", "id"].contains(&&*text[start + 1..end].trim().to_lowercase().replace(['_', '-'], ""))
    };
    let ends = text.match_indices('{').filter_map(|(start, _)| Some((start, start + text[start..].find('}')?)));
    Ok(match ends.into_iter().find(|&(start, end)| is_placeholder(start, end)) {
        Some((start, end)) => text.replace(&text[start..=end], TRACE_ID),
        None if text.ends_with(['/', '=']) => format!("{text}{TRACE_ID}"),
        None => format!("{text}/{TRACE_ID}"),
    })
}

/// Reads the start of a path, and gives it with a slash only before each part. The root is empty.
pub fn path_prefix(text: &str) -> Result<String, InvalidValue> {
    let parts: Vec<_> = clean(text).split('/').filter(|part| !part.is_empty()).collect();
    let is_plain =
        |part: &&str| !part.starts_with('.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !parts.iter().all(is_plain) {
        return Err("use a path of letters, digits and dashes, such as /audit".into());
    }
    if parts.first().is_some_and(|first| first.eq_ignore_ascii_case("api")) {
        return Err("/api is the API's own path; use another, such as /audit".into());
    }
    Ok(parts.iter().flat_map(|part| ["/", part]).collect())
}

/// Reads a network, or one address.
pub fn network(text: &str) -> Result<IpNet, InvalidValue> {
    let text = clean(text);
    let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    network.ok_or_else(|| "use an address such as 10.0.0.1, or a network such as 10.0.0.0/8".into())
}

/// Reads a duration: .NET's `7.00:00:00` or bare days, `500ms`, `7d`, `1 hour`, or ISO 8601's `P7D`. A year,
/// `1y`, has 365 days.
pub fn duration(text: &str) -> Result<Duration, InvalidValue> {
    let text = clean(text).to_lowercase();
    if let [hours, _, _] = text.split(':').collect::<Vec<_>>()[..]
        && hours.parse::<u32>().is_ok_and(|hours| hours >= 24)
    {
        return Err(InvalidValue(format!("it is ambiguous, as .NET reads it as days; write {hours}h or {hours}d")));
    }
    let with_units = || text.parse::<Span>().ok().filter(|_| !text.contains(':'));
    let in_days = |span: Span| span.years(0).try_days(span.get_days() + 365 * i32::from(span.get_years())).ok();
    time_span(&text)
        .or_else(|| in_days(with_units()?)?.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .ok_or_else(|| "use a duration such as 500ms, 30s, 12h, 7d or 7.00:00:00".into())
}

/// Reads a .NET `TimeSpan`: `[-][d.]h:m[:s[.f]]`, `[-]d:h:m:s[.f]` or bare days.
pub fn time_span(text: &str) -> Option<SignedDuration> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (days, hours, minutes, seconds) = match text.split(':').collect::<Vec<_>>()[..] {
        [days] => (days, "0", "0", "0"),
        [days, hours, minutes, seconds] => (days, hours, minutes, seconds),
        [first, minutes, ref seconds @ ..] if seconds.len() <= 1 => {
            let (days, hours) = first.split_once('.').unwrap_or(("0", first));
            (days, hours, minutes, seconds.first().copied().unwrap_or("0"))
        }
        _ => return None,
    };
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let below = |limit: i64, digits: &str| {
        digits.parse::<i64>().ok().filter(|&number| number < limit && digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let ticks = below(10_000_000, fraction)? * 10_i64.pow(7_usize.checked_sub(fraction.len())? as u32);
    let whole =
        ((below(10_675_199, days)? * 24 + below(24, hours)?) * 60 + below(60, minutes)?) * 60 + below(60, seconds)?;
    Some(SignedDuration::new(whole, ticks as i32 * 100) * sign)
}

/// Writes a duration so that both people and [`duration`] read it: `100ms`, `1h 30m`, `7d`.
pub fn show_duration(duration: Duration) -> String {
    const DAY: u64 = 86_400;
    if !duration.is_zero() && duration.subsec_nanos() == 0 && duration.as_secs().is_multiple_of(DAY) {
        return format!("{}d", duration.as_secs() / DAY);
    }
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pair_of_quotes_is_taken_off() {
        assert_eq!([r#" "a" "#, r#""a="b"""#, r#""a"."b""#].map(clean), ["a", r#"a="b""#, r#""a"."b""#]);
        assert_eq!(list(r#""a", "b""#, |item| Ok(item.to_owned())).unwrap(), ["a", "b"]);
    }

    #[test]
    fn a_week_is_read_in_every_spelling() {
        for text in ["7", "7d", "7D", " 7 days\n", "\"7d\"", "7.00:00:00", "7.00:00", "7:00:00:00", "168h", "P7D", "1w"]
        {
            assert_eq!(duration(text), Ok(Duration::from_hours(168)), "{text}");
        }
    }

    #[test]
    fn a_year_has_365_days() {
        for text in ["2y", "2 Years", "P2Y", "1y 365d"] {
            assert_eq!(duration(text), Ok(Duration::from_hours(730 * 24)), "{text}");
        }
        assert!(duration("-1y").is_err() && duration("1y 6mo").is_err());
    }

    #[test]
    fn a_cap_needs_a_unit_and_its_least_size() {
        assert_eq!(["2Gi", " 2 gib\n"].map(|text| storage_size(text, 1 << 30)), [Ok(2 << 30), Ok(2 << 30)]);
        assert!(["5000000000", "500", "500Mi", "lots"].iter().all(|text| storage_size(text, 1 << 30).is_err()));
    }

    #[test]
    fn an_instances_address_leads_to_its_api() {
        for text in ["http://old:44444", " http://old:44444/\n", "http://old:44444/api/"] {
            assert_eq!(api_url(text).unwrap().as_str(), "http://old:44444/api");
        }
        assert!(api_url("http://user:word@old").is_err());
    }

    #[test]
    fn short_durations_keep_their_fraction() {
        for text in ["500ms", "500 MS", "0.5s", "00:00:00.5", "00:00:00.5000000", "PT0.5S"] {
            assert_eq!(duration(text), Ok(Duration::from_millis(500)), "{text}");
        }
    }

    #[test]
    fn twenty_four_hours_on_a_clock_is_refused_as_ambiguous() {
        assert!(duration("24:00:00").unwrap_err().0.contains("write 24h or 24d"));
    }

    #[test]
    fn what_is_no_duration_is_refused() {
        for text in ["", "soon", "-5s", "-1", "1 month", "00:61:00", "1.5", "00:00:00.12345678"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn shown_durations_read_back() {
        for millis in [0, 100, 5_400_000, 86_400_000, 90_000_001] {
            let value = Duration::from_millis(millis);
            assert_eq!(duration(&show_duration(value)), Ok(value));
        }
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for text in ["102400", "102,400", "100Ki", "100 KiB", "100kib\n"] {
            assert_eq!(size(text), Ok(102_400), "{text}");
        }
        assert_eq!(size("100kB"), Ok(100_000));
        assert!(size("-1").is_err());
    }

    #[test]
    fn a_bucket_may_have_dots_and_dashes_only_inside_its_name() {
        assert_eq!(bucket_name(" Audit--1.Example\n").unwrap(), "audit--1.example");
        for text in ["ab", "a..b", "-ab", "ab.", "a-.b", "a_b", "s3://ab", "ab/c"] {
            assert!(bucket_name(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_trace_url_has_one_placeholder_however_it_is_written() {
        for text in ["https://t.example/trace", "https://t.example/trace/\n", "https://t.example/trace/{Trace_ID}"] {
            assert_eq!(trace_url(text).unwrap(), "https://t.example/trace/{traceId}");
        }
        assert_eq!(trace_url(r#"http://t/?q={"id":"{id}"}"#).unwrap(), r#"http://t/?q={"id":"{traceId}"}"#);
        assert!(trace_url("javascript:alert({id})").is_err());
    }

    #[test]
    fn a_path_prefix_has_a_slash_only_before_each_part() {
        assert_eq!(
            ["audit", " /audit/ ", "/", "a//b"].map(|it| path_prefix(it).unwrap()),
            ["/audit", "/audit", "", "/a/b"]
        );
        assert!(["/a b", "/..", "/api", "/API/x", "https://host/audit"].iter().all(|it| path_prefix(it).is_err()));
    }

    #[test]
    fn counts_take_thousands_separators_but_no_decimals() {
        assert_eq!((count("20,000"), count("20_000"), count(" 20000 ")), (Ok(20_000), Ok(20_000), Ok(20_000)));
        assert!(count("2,5").is_err() && count("2.000").is_err());
    }
}
