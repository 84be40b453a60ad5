//! Splits text into the words that are indexed and searched for. Every engine uses this one tokeniser.
//!
//! A *run* is letters and digits. Two runs stay one token across `.` or `@`, and across `-`, `_` or `/` if either has a
//! digit. A GUID is always a token of its own, without its hyphens, and so is each Chinese or Japanese character.
//! Each join depends only on its two neighbours, so a search term splits as it does inside any longer text.

use std::fmt::Write;

use auditorium_split::{ALIAS, Pattern};
use twox_hash::XxHash3_64;
use unicode_normalization::UnicodeNormalization;

/// A longer token keeps this much, and a hash of the whole.
const LONGEST_TOKEN: usize = 200;
/// In characters. Shorter parts, as of dates and prices, are many, and nobody looks for them.
const SHORTEST_PART: usize = 3;

/// Appends each token of `text`, in lower case, and a space after each.
pub fn push_tokens(words: &mut String, text: &str) {
    let (first, is_ascii) = (words.len(), text.is_ascii());
    let (mut rest, mut previous, mut token_start) = (text, Kind::Alone, first);
    let next_run = |rest: &str| {
        if is_ascii {
            rest.bytes().position(|byte| byte.is_ascii_alphanumeric())
        } else {
            rest.find(char::is_alphanumeric)
        }
    };
    while let Some(start) = next_run(rest) {
        let (gap, from_run) = rest.split_at(start);
        let (run, kind) = take_run(from_run);
        match (previous, gap.as_bytes(), kind) {
            (Kind::Letters | Kind::WithDigit, &[join @ (b'.' | b'@')], Kind::Letters | Kind::WithDigit)
            | (Kind::WithDigit, &[join @ (b'-' | b'_' | b'/')], Kind::Letters | Kind::WithDigit)
            | (Kind::Letters, &[join @ (b'-' | b'_' | b'/')], Kind::WithDigit) => words.push(join.into()),
            _ => token_start = end_token(words, token_start),
        }
        match kind {
            Kind::Guid => words.extend(run.split('-')),
            _ if is_ascii => words.push_str(run),
            _ => push_folded(words, run),
        }
        (rest, previous) = (&from_run[run.len()..], kind);
    }
    end_token(words, token_start);
    words[first..].make_ascii_lowercase();
}

/// The same, with each token followed by its spelling without accents, as an *alias*. The parts of tokens go to `parts`,
/// each as a value of its own, so that they are in no phrase. A search term gets neither, and so finds a whole token only.
pub fn push_tokens_with_variants(words: &mut String, parts: &mut String, text: &str) {
    let first = words.len();
    push_tokens(words, text);
    let is_join = |byte: &u8| matches!(byte, b'.' | b'@' | b'-' | b'_' | b'/');
    if words.as_bytes()[first..].iter().any(is_join) {
        words[first..].split_terminator(' ').for_each(|token| push_parts(parts, token));
    }
    if !words[first..].is_ascii() {
        for token in words.split_off(first).split_terminator(' ') {
            words.extend([token, " "]);
            if let Some(plain) = unaccented(token).filter(|_| !token.contains('#')) {
                words.push(ALIAS);
                words.extend([&plain, " "]);
            }
        }
    }
}

/// Whether an index of `text` alone, with its variants, would find one of these runs of tokens.
pub fn has_phrase(text: &str, phrases: &[Vec<Pattern>]) -> bool {
    let (mut words, mut parts) = (String::new(), String::new());
    push_tokens_with_variants(&mut words, &mut parts, text);
    // The empty tokens between two values keep a phrase from spanning them.
    let tokens: Vec<_> = words.split(' ').chain(parts.split(' ')).collect();
    let places: Vec<_> = tokens.chunk_by(|_, next| next.starts_with(ALIAS)).collect();
    let fits =
        |(pattern, place): (&Pattern, &&[&str])| place.iter().any(|it| pattern.fits(it.trim_start_matches(ALIAS)));
    phrases.iter().any(|phrase| places.windows(phrase.len()).any(|run| phrase.iter().zip(run).all(fits)))
}

fn push_parts(parts: &mut String, token: &str) {
    let is_join = |c| matches!(c, '.' | '@' | '-' | '_' | '/');
    if !token.contains(is_join) {
        return;
    }
    // Of a token that was cut short, only what comes before the last join is known to be whole.
    let known = token.split_once('#').map_or(token, |(start, _hash)| &start[..start.rfind(is_join).unwrap_or(0)]);
    let domain =
        token.rsplit_once('@').map(|(_, domain)| domain).filter(|domain| known == token && domain.contains(is_join));
    for part in known.split(is_join).chain(domain).filter(|part| part.chars().nth(SHORTEST_PART - 1).is_some()) {
        parts.extend([part, "  "]);
        parts.extend(unaccented(part).map(|plain| plain + "  "));
    }
}

/// `None` if it has no accents.
fn unaccented(token: &str) -> Option<String> {
    if token.is_ascii() {
        return None;
    }
    // Unicode does not take these letters apart.
    let plain = |c| match c {
        'ø' => 'o',
        'ł' => 'l',
        'đ' => 'd',
        'ħ' => 'h',
        _ => c,
    };
    let without_marks: String = token.nfd().filter(|c| !matches!(c, '\u{300}'..='\u{36f}')).map(plain).nfc().collect();
    Some(without_marks.replace('æ', "ae").replace('œ', "oe")).filter(|plain| plain != token && !plain.is_empty())
}

/// Returns where the next one starts.
fn end_token(words: &mut String, start: usize) -> usize {
    if words.len() - start > LONGEST_TOKEN {
        words[start..].make_ascii_lowercase();
        let hash = XxHash3_64::oneshot(&words.as_bytes()[start..]);
        words.truncate(words.floor_char_boundary(start + LONGEST_TOKEN));
        let _ = write!(words, "#{hash:x}");
    }
    if words.len() > start {
        words.push(' ');
    }
    words.len()
}

/// The tokens of `text`.
pub fn tokens(text: &str) -> Vec<String> {
    let mut words = String::new();
    push_tokens(&mut words, text);
    words.split_terminator(' ').map(str::to_owned).collect()
}

/// Appends `text` in the one case that tokens have.
pub fn push_folded(token: &mut String, text: &str) {
    if text.is_ascii() {
        let start = token.len();
        token.push_str(text);
        return token[start..].make_ascii_lowercase();
    }
    // Through upper case, so that both Greek sigmas, and ß and ss, come out the same.
    token.extend(text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).filter(|&c| c != '\u{307}'));
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Letters,
    WithDigit,
    Guid,
    Alone,
}

/// `text` starts with a letter or digit.
fn take_run(text: &str) -> (&str, Kind) {
    let bytes = text.as_bytes();
    let mut length = bytes.iter().position(|byte| !byte.is_ascii_alphanumeric()).unwrap_or(bytes.len());
    if bytes.get(length).is_some_and(|byte| !byte.is_ascii()) {
        if let Some(first) = text.chars().next().filter(|&first| stands_alone(first)) {
            return (&text[..first.len_utf8()], Kind::Alone);
        }
        length = text.find(|c: char| stands_alone(c) || !c.is_alphanumeric()).unwrap_or(text.len());
    }
    let kind = if bytes[..length].iter().any(u8::is_ascii_digit) { Kind::WithDigit } else { Kind::Letters };
    let is_hex = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_hexdigit);
    match (length, text.as_bytes()) {
        (32, bytes) if is_hex(&bytes[..32]) => (&text[..32], Kind::Guid),
        (8, bytes) if is_hyphenated_guid(bytes) => (&text[..36], Kind::Guid),
        _ => (&text[..length], kind),
    }
}

fn is_hyphenated_guid(bytes: &[u8]) -> bool {
    let fits = |(index, byte): (usize, &u8)| match index {
        8 | 13 | 18 | 23 => *byte == b'-',
        36 => !byte.is_ascii_alphanumeric(),
        _ => byte.is_ascii_hexdigit(),
    };
    bytes.len() >= 36 && bytes.iter().take(37).enumerate().all(fits)
}

/// The scripts that are written without spaces between words.
fn stands_alone(c: char) -> bool {
    matches!(c,
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3005}'..='\u{30ff}'
        | '\u{3400}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{3ffff}')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_numbers_and_addresses_stay_whole() {
        for (text, expected) in [
            ("Shop.Sales.PlaceOrder, Shop", "shop.sales.placeorder shop"),
            (r#"{"Id":"A-1001","At":2026-03-14,"Sum":[42.5,7]}"#, "id a-1001 at 2026-03-14 sum 42.5 7"),
            ("forty-two order_id Ada@Shop.example. The end.", "forty two order id ada@shop.example the end"),
            ("Señal ΟΔΟΣ οδος Straße İstanbul", "señal οδοσ οδοσ strasse istanbul"),
            ("订单A1完了しました", "订 单 a1 完 了 し ま し た"),
        ] {
            assert_eq!(tokens(text).join(" "), expected);
        }
    }

    #[test]
    fn a_guid_is_one_token_in_any_spelling_and_place() {
        let guid = "d01cdda1d4e946acb253e8ff1a105253";
        assert_eq!(tokens("Shop.Policy:D01CDDA1-D4E9-46AC-B253-E8FF1A105253:New"), ["shop.policy", guid, "new"]);
        assert_eq!(tokens("order-d01cdda1-d4e9-46ac-b253-e8ff1a105253/2"), ["order", guid, "2"]);
        assert_eq!(tokens(&format!("00-{guid}-01")), ["00", guid, "01"]);
    }

    #[test]
    fn long_tokens_are_short_and_still_differ() {
        let [first, second] = ["a", "b"].map(|end| tokens(&("é".repeat(5000) + end)).remove(0));
        assert!(first != second && first.len() < 255);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_term_splits_alone_as_it_does_in_a_text(parts in proptest::array::uniform3(r"[a-f0-9.@/_é订-]{0,40}|.{0,20}")) {
            let apart: Vec<_> = parts.iter().flat_map(|part| tokens(part)).collect();
            prop_assert_eq!(tokens(&parts.join("\":\"")), apart);
        }
    }

    #[test]
    fn variants_are_parts_and_unaccented_spellings() {
        let variants = |text: &str| {
            let (mut words, mut parts) = (String::new(), String::new());
            push_tokens_with_variants(&mut words, &mut parts, text);
            format!("{words}| {}", parts.replace("  ", ","))
        };
        assert_eq!(variants("plain ORD-2031-77"), "plain ord-2031-77 | ord,2031,");
        assert_eq!(variants("ada.l@mail.com"), "ada.l@mail.com | ada,mail,com,mail.com,");
        assert_eq!(variants("Müller Łódź Ærø 한글 が"), "müller +muller łódź +lodz ærø +aero 한글 が | ");
        assert_eq!(variants("été.éé"), "été.éé +ete.ee | été,ete,");
        assert!(variants(&format!("one.{}", "b".repeat(300))).ends_with(" | one,"));
    }
}
