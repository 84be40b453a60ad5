//! Numbers, times and names, as people read them.

use std::borrow::Cow;

use maud::{Markup, html};

use crate::message::time::{Ticks, TimeSpan};

/// With a comma between its thousands.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Such as `1 message` or `2 messages`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `amount` in the largest of these units that it reaches, to three digits.
fn scaled(amount: f64, units: &[(f64, &str)]) -> String {
    let (size, name) =
        units.iter().rev().find(|(size, _)| amount.abs() >= *size).or(units.first()).copied().unwrap_or((1.0, ""));
    let number = amount / size;
    let decimals = usize::from(number.abs() < 100.0) + usize::from(number.abs() < 10.0);
    let digits = format!("{number:.decimals$}");
    format!("{}{name}", if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits })
}

/// Such as `12.5k`, for an axis.
pub fn short_count(number: u64) -> String {
    scaled(number as f64, &[(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")])
}

pub fn duration(TimeSpan(ticks): TimeSpan) -> String {
    scaled(ticks as f64 / 1e4, &[(1.0, " ms"), (1e3, " s"), (6e4, " min"), (3.6e6, " h"), (8.64e7, " d")])
}

pub fn bytes(size: u64) -> String {
    let unit = |power| 1024_f64.powi(power);
    scaled(size as f64, &[(1.0, " B"), (unit(1), " KiB"), (unit(2), " MiB"), (unit(3), " GiB"), (unit(4), " TiB")])
}

/// In UTC, until a script has made it local.
pub fn time(time: Ticks) -> Markup {
    html! { time datetime=(time.to_string()) data-time=(time.unix_millis()) { (time.civil().strftime("%F %T%.3f").to_string()) } }
}

/// A .NET type's name without its namespace and its assembly.
pub fn short_type(name: &str) -> &str {
    let name = name.split([',', ';']).next().unwrap_or(name);
    let before_arguments = &name[..name.find('[').unwrap_or(name.len())];
    Some(&name[before_arguments.rfind('.').map_or(0, |dot| dot + 1)..])
        .filter(|short| !short.is_empty())
        .unwrap_or(name)
}

/// At most about so many bytes of `text`, and a mark if that is not all.
pub fn cut(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(most)]).into() }
}

/// `part` of `whole`, as a length in SVG. The policy forbids inline styles, so sizes that vary are drawn.
pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.3}%", if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 })
}

/// A bar that shows a share.
pub fn share(part: u64, whole: u64) -> Markup {
    html! { svg.share aria-hidden="true" { rect width=(percent(part as f64, whole as f64)) height="100%" {} } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits_and_a_unit() {
        assert_eq!([0, 999, 1_234_567].map(count), ["0", "999", "1,234,567"]);
        let durations = [0, 1234, 1_000_000, 15_000_000, -1_200_000_000].map(|ticks| duration(TimeSpan(ticks)));
        assert_eq!(durations, ["0 ms", "0.12 ms", "100 ms", "1.5 s", "-2 min"]);
        assert_eq!([bytes(10), bytes(10_240), short_count(12_500)], ["10 B", "10 KiB", "12.5k"]);
    }

    #[test]
    fn a_short_type_keeps_its_arguments() {
        assert_eq!(["A.B.C, D", "A.List`1[[B.C", "C", "A."].map(short_type), ["C", "List`1[[B.C", "C", "A."]);
    }
}
