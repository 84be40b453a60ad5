//! ADO.NET connection strings: `key=value;`, as .NET users write them.

use std::collections::HashMap;

use auditorium_contract::value::InvalidValue;

/// The pairs of a connection string. Keys ignore case and spaces, and the last duplicate wins.
pub struct KeyValues(HashMap<String, String>);

impl KeyValues {
    /// Splits `text`. The error quotes none of it, as it may be a password.
    pub fn parse(text: &str) -> Result<Self, InvalidValue> {
        let mut pairs = HashMap::new();
        let mut rest = text;
        loop {
            rest = rest.trim_start_matches(|c: char| c == ';' || c.is_whitespace());
            if rest.is_empty() {
                return Ok(Self(pairs));
            }
            let (key, after) = rest
                .split_once('=')
                .filter(|(key, _)| !key.contains(';'))
                .ok_or("write it as key=value pairs split by ';', with quotes around a value that holds ';'")?;
            let (value, after) = take_value(after.trim_start()).ok_or("a quoted value has no closing quote")?;
            pairs.insert(normal(key), value);
            rest = after;
        }
    }

    /// The value of `key`, unless it is absent or empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(&normal(key)).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The value of `key`, parsed.
    pub fn read<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, InvalidValue>,
    ) -> Result<Option<T>, InvalidValue> {
        self.get(key).map(parse).transpose().map_err(|error| InvalidValue(format!("for its key {key}, {error}")))
    }
}

impl<K: AsRef<str>, V: Into<String>> FromIterator<(K, V)> for KeyValues {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (normal(key.as_ref()), value.into())).collect())
    }
}

fn normal(key: &str) -> String {
    key.split_whitespace().collect::<String>().to_lowercase()
}

/// Returns the value at the start of `text`, and what follows it. Inside quotes, a doubled quote stands for one.
fn take_value(text: &str) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) else {
        let (value, rest) = text.split_once(';').unwrap_or((text, ""));
        return Some((value.trim().to_owned(), rest));
    };
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some(inside) = rest.strip_prefix(quote) {
        let (piece, after) = inside.split_once(quote)?;
        pieces.push(piece);
        rest = after;
    }
    Some((pieces.join(&quote.to_string()), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_ignore_case_and_spaces_and_values_may_be_quoted() {
        let pairs = KeyValues::parse(" Host = a ; user name=b;;PASSWORD='p;''w=' ;host=c\n").unwrap();
        assert_eq!(["host", "userName", "password"].map(|key| pairs.get(key)), [Some("c"), Some("b"), Some("p;'w=")]);
    }

    #[test]
    fn a_broken_string_is_refused_without_quoting_it() {
        for text in ["host=a;password=se;cret", "password=\"secret"] {
            assert!(!KeyValues::parse(text).err().unwrap().0.contains("cret"));
        }
    }
}
