//! The language, from text to expression.

use proptest::prelude::*;

use super::*;

/// Words as their tokens, and anything else as its variant's name.
fn shape(expression: &Expression) -> String {
    let list = |parts: &[Expression], join| format!("({})", Vec::from_iter(parts.iter().map(shape)).join(join));
    match expression {
        Expression::All(parts) => list(parts, " & "),
        Expression::Any(parts) => list(parts, " | "),
        Expression::Not(inner) => format!("!{}", shape(inner)),
        Expression::Words(terms) => terms[0].tokens.join("+"),
        other => format!("{other:?}").split('(').next().unwrap().into(),
    }
}

#[test]
fn not_binds_tightest_and_or_loosest() {
    for (text, expected) in [
        (" ", "()"),
        ("late refund", "(late & refund)"),
        ("a OR b c AND NOT d OR -e", "(a | (b & c & !d) | !e)"),
        ("NOT(a OR b)-c --d", "(!(a | b) & !c & d)"),
        ("!late type:(A AND B) 'tis", "(!late & (Name & Name) & tis)"),
        ("a or not b ORDER \"OR\"", "(a & or & not & b & order & or)"),
        ("type:(A OR -B) (f(x))", "((Name | !Name) & f+x)"),
        ("https://shop.example/a?b=1 urn:order:7 uid:5", "(https+shop.example+a+b+1 & urn+order+7 & uid+5)"),
        ("host.example.com:80 {\"Id\":\"A-1\"} don’t", "(host.example.com+80 & id+a-1 & don+t)"),
    ] {
        assert_eq!(shape(&parse(text).unwrap()), expected, "{text}");
    }
}

#[test]
fn spellings_of_one_query_mean_the_same() {
    for spellings in [
        &["\"late refund\"", "“late refund”", "„late refund“", "‘late refund’", "\u{feff}\"late refund\"\u{a0}\n"][..],
        &[
            "type:Shop.Order",
            "TYPE: shop.order",
            "type:'Shop.Order'",
            "Type:\"Shop.Order, Shop, Version=1.0\"",
            "type:(Shop.Order)",
        ],
        &["processing_time:>100ms", "ProcessingTime: > 100 MS", "processing_time:{0.1s TO *]"],
        &["critical_time:[1s TO 5s]", "critical_time:[ 1000 ms to 00:00:05 ]"],
        &["size:>=10Ki", "size:>=10240", "size:>= 10 KiB", "size:>10239"],
        &["header.\"$.diagnostics.hostid\":*", "Header.$.Diagnostics.HostId:*"],
        &["body.At:[2026-03-01 TO 2026-03-14]", "body.At:{2026-02-28 TO 2026-03-15T00:00:00Z}"],
        &["retried:true", "retried:Yes"],
        &[
            "saga:d01cdda1-d4e9-46ac-b253-e8ff1a105253",
            "saga:{D01CDDA1-D4E9-46AC-B253-E8FF1A105253}",
            "saga:d01cdda1d4e946acb253e8ff1a105253",
        ],
        &["trace:0AF7651916CD43DD8448EB211C80319C", "trace:00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"],
    ] {
        for text in spellings {
            assert_eq!(parse(text).unwrap(), parse(spellings[0]).unwrap(), "{text}");
        }
    }
}

#[test]
fn a_mistake_has_its_position_and_its_cure() {
    for (text, position, cure) in [
        ("é tpye:Order", 3, "there is no field tpye; write type"),
        ("message_type:Order", 1, "write type"),
        ("headers.Tenant:acme", 1, "write header"),
        ("a \"late refund", 3, "quote is not closed"),
        ("a (b OR c", 3, "( is not closed"),
        ("a b)", 4, "closes nothing"),
        ("a AND", 3, "AND needs something after it"),
        ("OR a", 1, "OR needs something before it"),
        ("a AND OR b", 7, "OR needs something before it"),
        ("a ()", 4, "is missing"),
        ("type:A,B", 6, "type:(A OR B)"),
        ("host:(a or b)", 9, "write OR"),
        ("a size>100", 3, "takes a colon"),
        ("body.At>=2026-03-14T09:00", 1, "body.At:value"),
        ("body.Lines[0].Sku:a", 1, "every item"),
        ("processed_at:>-1h", 1, "time range"),
        ("a && b", 3, "write AND"),
        ("x type: AND y", 3, "needs a value"),
        ("processing_time:>100", 18, ">100ms"),
        ("critical_time:[5s TO 1s]", 15, "swap"),
        ("critical_time:[1s TO 5s", 15, "not closed"),
        ("size:big", 6, "10Ki"),
        ("intent:publsh", 8, "publish"),
        ("retried:maybe", 9, "true or false"),
        ("saga:12", 6, "GUID"),
        ("id:abc*", 4, "a whole id"),
        ("body.Total:>much", 13, ">100"),
    ] {
        let mistake = parse(text).unwrap_err();
        assert!(
            mistake.position == position && mistake.cure.contains(cure) && !mistake.is_past_limit,
            "{text}: {mistake}"
        );
    }
}

#[test]
fn each_limit_is_reached_and_not_passed() {
    let nested = |levels| format!("{}a{}", "(".repeat(levels), ")".repeat(levels));
    let queries: [&dyn Fn(usize) -> String; 3] = [&|size| "é".repeat(size), &|size| "a ".repeat(size), &nested];
    for (query, limit) in queries.into_iter().zip([LONGEST_QUERY, MOST_TERMS, MOST_LEVELS]) {
        assert!(parse(&query(limit)).is_ok() && parse(&query(limit + 1)).unwrap_err().is_past_limit, "{limit}");
    }
    assert!(parse(&format!("{}a", "-".repeat(LONGEST_QUERY - 1))).is_ok());
}

#[test]
fn a_type_is_found_by_the_full_or_short_name_of_any_of_a_message_s_types() {
    let accepts = |typed: &str| match parse(&format!("type:{typed}")).unwrap() {
        Expression::Name(label, pattern) => pattern.accepts(label, "Shop.Sales.Outer+Placed;Shop.IEvent`1[[Shop.Key"),
        other => panic!("{other:?}"),
    };
    for typed in ["placed", "Outer+Placed", "SHOP.sales.outer+placed", "IEvent*", "*sales*", "s*p*d", "*"] {
        assert!(accepts(typed), "{typed}");
    }
    for typed in ["Place", "Sales.Outer+Placed", "Shop", "Key", "Pla\\*", "Placed*ed"] {
        assert!(!accepts(typed), "{typed}");
    }
}

#[test]
fn a_number_has_one_spelling() {
    let spelled = ["42.50", "100.00", "100", "-0.10", "007", "1.", "1e3", "-"].map(decimal);
    assert_eq!(spelled, [Some("42.5"), Some("100"), Some("100"), Some("-0.1"), None, None, None, None]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_is_a_query_or_has_a_mistake_inside_it(
        text in r#"(type:|size:|body\.|header|critical_time:|AND|OR|NOT| TO |[ "“‘’()\[\]{}<>=*\\:.é1a-]){0,25}"#,
    ) {
        if let Err(mistake) = parse(&text) {
            prop_assert!((1..=text.chars().count() + 1).contains(&mistake.position));
        }
    }

    #[test]
    fn quoted_text_stands_for_itself(text in r#"(AND|[ "“‘’()*\\:.é1a>-]){1,8}"#) {
        let pattern = NamePattern::new(std::slice::from_ref(&text));
        prop_assert_eq!(parse(&format!("host:{}", quoted(&text, false))), Ok(Expression::Name(Label::Host, pattern)));
        let path = Field::parse(&format!("body.{}", quoted(&text, true)));
        prop_assert_eq!(path, Some(Field::Body(vec![text.to_lowercase()])));
    }
}
