//! The grammar. `NOT` binds tightest, then `AND`, which may be left out, and then `OR`.
//!
//! tantivy's grammar gives `a OR b c` another meaning, and takes every word with a colon for a field.

use std::ops::Bound;

use super::{
    Expression, Field, LONGEST_QUERY, MOST_LEVELS, MOST_TERMS, Mistake,
    scanner::{Scanner, Value, mistake},
    values,
};

/// Reads a query. An empty one matches everything.
pub fn parse(text: &str) -> Result<Expression, Mistake> {
    if text.chars().nth(LONGEST_QUERY).is_some() {
        return Err(past_limit(LONGEST_QUERY, format!("a query may have at most {LONGEST_QUERY} characters")));
    }
    let mut parser = Parser { scanner: Scanner::new(text), terms: 0, levels: 0 };
    parser.scanner.skip_spaces();
    if parser.scanner.peek().is_none() {
        return Ok(Expression::All(Vec::new()));
    }
    let expression = parser.alternatives(None)?;
    match parser.scanner.peek() {
        None => Ok(expression),
        Some(_) => Err(mistake(parser.scanner.at, "this ) closes nothing; leave it out, or put the text in quotes")),
    }
}

fn past_limit(at: usize, cure: String) -> Mistake {
    Mistake { is_past_limit: true, ..mistake(at, cure) }
}

/// The cure for text that was probably meant to start with a field.
fn near_miss(typed: &str, path: &[String], has_colon: bool) -> Option<String> {
    let before_sign = typed.find(['<', '>', '=']).map(|sign| typed[..sign].trim_end_matches('!'));
    if let Some(name) = before_sign.filter(|name| Field::parse(name).is_some()) {
        return Some(format!("a field takes a colon, as in {name:.60}:value or size:>100; or put the text in quotes"));
    }
    if has_colon && ["processed_at", "time_sent"].iter().any(|time| time.eq_ignore_ascii_case(typed)) {
        return Some("a time is no field of a query; give a time range beside it, with from and to".into());
    }
    let name = Field::like(path).filter(|_| has_colon)?;
    Some(format!("there is no field {}; write {name}, or put the text in quotes", path.first()?))
}

fn joined(mut parts: Vec<Expression>, join: fn(Vec<Expression>) -> Expression) -> Expression {
    if parts.len() == 1 { parts.swap_remove(0) } else { join(parts) }
}

struct Parser {
    scanner: Scanner,
    terms: usize,
    levels: usize,
}

/// In each of these, `field` is the one whose brackets the text is in.
impl Parser {
    fn alternatives(&mut self, field: Option<&Field>) -> Result<Expression, Mistake> {
        let mut parts = vec![self.requirements(field)?];
        while self.operator("OR")? {
            parts.push(self.requirements(field)?);
        }
        Ok(joined(parts, Expression::Any))
    }

    fn requirements(&mut self, field: Option<&Field>) -> Result<Expression, Mistake> {
        let mut parts = vec![self.negation(field)?];
        while let is_explicit = self.operator("AND")?
            && (is_explicit || (self.scanner.has_value_at(0) && !self.scanner.is_at("OR")))
        {
            let (start, next) = (self.scanner.at, self.negation(field)?);
            // Two names in a row are a list without its ORs, and would find nothing.
            let is_single = |it: &Expression| matches!(it, Expression::Name(_, pattern) if pattern.exact().is_some());
            if field.is_some() && !is_explicit && parts.last().is_some_and(is_single) && is_single(&next) {
                return Err(mistake(start, "write OR between the values, in capitals"));
            }
            parts.push(next);
        }
        Ok(joined(parts, Expression::All))
    }

    /// Takes it if it is next. Something must follow it.
    fn operator(&mut self, name: &str) -> Result<bool, Mistake> {
        self.scanner.skip_spaces();
        let (start, is_there) = (self.scanner.at, self.scanner.take_operator(name));
        self.scanner.skip_spaces();
        if is_there && !self.scanner.has_value_at(0) {
            return Err(mistake(
                start,
                format!("{name} needs something after it; to search for the word, write \"{name}\""),
            ));
        }
        Ok(is_there)
    }

    fn negation(&mut self, field: Option<&Field>) -> Result<Expression, Mistake> {
        let mut is_negated = false;
        loop {
            let is_operator = self.operator("NOT")?;
            let is_sign = field.is_some_and(Field::is_ordered) && self.scanner.ahead(1).is_some_and(|c| c.is_numeric());
            let may_be_minus = !is_sign && self.scanner.has_value_at(1);
            if !(is_operator || (may_be_minus && (self.scanner.take('-') || self.scanner.take('!')))) {
                break;
            }
            is_negated = !is_negated;
        }
        let inner = self.term(field)?;
        Ok(if is_negated { Expression::Not(inner.into()) } else { inner })
    }

    fn term(&mut self, field: Option<&Field>) -> Result<Expression, Mistake> {
        let start = self.scanner.at;
        if let Some(operator) = ["AND", "OR"].into_iter().find(|operator| self.scanner.is_at(operator)) {
            let cure = format!("{operator} needs something before it; to search for the word, write \"{operator}\"");
            return Err(mistake(start, cure));
        }
        if !self.scanner.has_value_at(0) {
            return Err(mistake(start, "a word or a field is missing here"));
        }
        if self.scanner.take('(') {
            return self.group(start, field);
        }
        if field.is_none()
            && let Some(named) = self.field()?
        {
            self.scanner.skip_spaces();
            if !self.scanner.has_value_at(0) || ["AND", "OR", "NOT"].iter().any(|it| self.scanner.is_at(it)) {
                return Err(mistake(
                    start,
                    format!("{}: needs a value, such as {}", named.name(), values::example(&named)),
                ));
            }
            return self.term(Some(&named));
        }
        self.terms += 1;
        if self.terms > MOST_TERMS {
            return Err(past_limit(start, format!("a query may have at most {MOST_TERMS} terms")));
        }
        match field {
            None => values::words(&self.scanner.value()?)
                .map(|terms| terms.map_or(Expression::All(Vec::new()), Expression::Words)),
            Some(field) if field.is_ordered() => self.ordered(field),
            Some(field) => values::equal(field, &self.scanner.value()?),
        }
    }

    fn group(&mut self, start: usize, field: Option<&Field>) -> Result<Expression, Mistake> {
        self.levels += 1;
        if self.levels > MOST_LEVELS {
            return Err(past_limit(start, format!("brackets may be at most {MOST_LEVELS} levels deep")));
        }
        let inner = self.alternatives(field)?;
        self.levels -= 1;
        self.scanner.take(')').then_some(inner).ok_or_else(|| mistake(start, "this ( is not closed; add a )"))
    }

    /// Takes a field and its colon. Anything else, such as a URL, stays to be read as a word.
    fn field(&mut self) -> Result<Option<Field>, Mistake> {
        let start = self.scanner.at;
        if let Some(path) = self.scanner.path() {
            let (typed, has_colon) = (self.scanner.since(start), self.scanner.take(':'));
            let is_url = self.scanner.peek() == Some('/') && self.scanner.ahead(1) == Some('/');
            let has_bare = |signs: &[char]| !typed.contains('"') && typed.contains(signs);
            // In `body.At>=09:00`, the colon is the value's.
            match Field::at(&path).filter(|_| has_colon && !has_bare(&['<', '>', '='])) {
                Some(_) if has_bare(&['[', '*']) => {
                    return Err(mistake(
                        start,
                        "a path has no [ ] and no *; body.Lines.Sku looks at every item of Lines",
                    ));
                }
                Some(field) => return Ok(Some(field)),
                None if is_url => {}
                None => near_miss(&typed, &path, has_colon).map_or(Ok(()), |cure| Err(mistake(start, cure)))?,
            }
        }
        self.scanner.at = start;
        Ok(None)
    }

    /// A comparison, a range or a value.
    fn ordered(&mut self, field: &Field) -> Result<Expression, Mistake> {
        let start = self.scanner.at;
        if let Some(range) = self.range()? {
            return values::within(field, range);
        }
        let sign = ['>', '<'].into_iter().find(|&sign| self.scanner.take(sign));
        let is_inclusive = sign.is_some() && self.scanner.take('=');
        self.scanner.skip_spaces();
        if !self.scanner.has_value_at(0) {
            return Err(mistake(start, format!("this comparison needs a value, such as {}", values::example(field))));
        }
        let mut value = self.scanner.value()?;
        self.take_unit(field, &mut value);
        match (sign, is_inclusive) {
            (None, _) => values::equal(field, &value),
            (Some('>'), true) => values::within(field, [Bound::Included(value), Bound::Unbounded]),
            (Some('>'), false) => values::within(field, [Bound::Excluded(value), Bound::Unbounded]),
            (_, true) => values::within(field, [Bound::Unbounded, Bound::Included(value)]),
            (_, false) => values::within(field, [Bound::Unbounded, Bound::Excluded(value)]),
        }
    }

    /// Joins `100 ms` into one value.
    fn take_unit(&mut self, field: &Field, value: &mut Value) {
        let end = self.scanner.at;
        self.scanner.skip_spaces();
        let unit = self.scanner.take_while(char::is_alphabetic);
        let whole = value.text() + &unit;
        if !unit.is_empty() && !self.scanner.has_value_at(0) && values::amount(field, &whole).is_some() {
            value.pieces = vec![whole];
        } else {
            self.scanner.at = end;
        }
    }

    /// `[a TO b]`. A curly bracket leaves its end out, and `*` leaves it open.
    fn range(&mut self) -> Result<Option<[Bound<Value>; 2]>, Mistake> {
        let start = self.scanner.at;
        let Some(opening) = ['[', '{'].into_iter().find(|&it| self.scanner.take(it)) else { return Ok(None) };
        let inside = self.scanner.take_while(|c| !"]}".contains(c));
        let words: Vec<_> = inside.split_whitespace().collect();
        let Some(middle) = words.iter().position(|word| word.eq_ignore_ascii_case("to")) else {
            self.scanner.at = start;
            return Ok(None);
        };
        let closing = [']', '}'].into_iter().find(|&it| self.scanner.take(it));
        let closing = closing.ok_or_else(|| mistake(start, "this range is not closed; add a ]"))?;
        let bound = |words: &[&str], is_inclusive| {
            let pieces = vec![words.join(" ").trim_matches(['"', '“', '”']).into()];
            let value = Value { start, is_quoted: false, pieces };
            match words {
                ["*"] => Bound::Unbounded,
                _ if is_inclusive => Bound::Included(value),
                _ => Bound::Excluded(value),
            }
        };
        Ok(Some([bound(&words[..middle], opening == '['), bound(&words[middle + 1..], closing == ']')]))
    }
}
