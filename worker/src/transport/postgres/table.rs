//! From a queue's address to its table, and the statements on that.

use std::fmt;

use crate::monitor::{Fault, Reason};

/// NServiceBus's limit, which leaves room for the suffixes of the table's sequence and indexes.
const LONGEST_NAME: usize = 55;

/// A schema and a table. It prints as quoted SQL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table([String; 2]);

impl Table {
    /// What `address` may mean, likeliest first. Without quotes, `a.b` is one name to ServiceControl, and a schema and a
    /// table to an endpoint.
    pub fn meanings(address: &str, schema: &str) -> Result<Vec<Self>, Fault> {
        let mut is_quoted = false;
        let dot = address.find(|letter| {
            is_quoted ^= letter == '"';
            letter == '.' && !is_quoted
        });
        let whole = (dot.is_none() || !address.contains('"')).then_some([schema, address]);
        let split = dot.map(|dot| [&address[..dot], &address[dot + 1..]]);
        let tables = whole.into_iter().chain(split).map(|parts| Self(parts.map(unquote)));
        let is_name = |name: &String| (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0');
        let tables: Vec<_> = tables.filter(|table| table.0.iter().all(is_name)).collect();
        match tables.is_empty() {
            true => {
                Err(Fault::new(Reason::NameTooLong, format_args!("a queue's name must have 1 to {LONGEST_NAME} bytes")))
            }
            false => Ok(tables),
        }
    }

    pub fn create(&self) -> String {
        format!(
            "CREATE TABLE IF NOT EXISTS {self} (id uuid NOT NULL PRIMARY KEY, expires timestamp NULL, \
             headers text NOT NULL, body bytea NULL, seq serial NOT NULL UNIQUE)"
        )
    }

    /// Deletes and returns the first `rows` that nobody else has, but none that begins past `bytes`.
    pub fn take(&self, rows: usize, bytes: usize) -> String {
        format!(
            "DELETE FROM {self} WHERE seq = ANY (ARRAY (
                 SELECT seq FROM (
                     SELECT seq, sum(size) OVER (ORDER BY seq) - size AS start FROM (
                         SELECT seq, octet_length(headers)::bigint + coalesce(octet_length(body), 0) AS size
                         FROM {self} ORDER BY seq LIMIT {rows} FOR UPDATE SKIP LOCKED
                     ) AS free
                 ) AS placed WHERE start < {bytes}
             )) RETURNING id, coalesce(expires < now() AT TIME ZONE 'UTC', false), headers, body"
        )
    }

    /// Takes an array of ids.
    pub fn delete(&self) -> String {
        format!("DELETE FROM {self} WHERE id IN (SELECT id FROM {self} WHERE id = ANY ($1) FOR UPDATE SKIP LOCKED)")
    }

    /// Takes arrays of ids, seconds to live, headers and bodies.
    pub fn insert(&self) -> String {
        format!(
            "INSERT INTO {self} (id, expires, headers, body)
             SELECT id, now() AT TIME ZONE 'UTC' + make_interval(secs => seconds), headers, body
             FROM unnest($1, $2, $3, $4) AS sent (id, seconds, headers, body)"
        )
    }

    /// The span of `seq` costs little but counts gaps, so a short queue is counted.
    pub fn length(&self) -> String {
        format!(
            "SELECT CASE WHEN count(*) < 10000 THEN count(*) ELSE (SELECT max(seq)::bigint - min(seq) + 1 FROM {self}) END
             FROM (SELECT FROM {self} ORDER BY seq LIMIT 10000) AS first"
        )
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [schema, name] = self.0.each_ref().map(|name| name.replace('"', "\"\""));
        write!(formatter, "\"{schema}\".\"{name}\"")
    }
}

/// Inside quotes, two stand for one.
fn unquote(name: &str) -> String {
    let last = name.matches('"').count();
    let pieces = name.split('"').enumerate();
    pieces
        .map(|(index, it)| if it.is_empty() && index % 2 == 0 && 0 < index && index < last { "\"" } else { it })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_its_quoted_tables() {
        for (address, expected) in [
            ("Audit", r#""bus"."Audit""#),
            ("audit.log", r#""bus"."audit.log" "audit"."log""#),
            (r#""audit.log""#, r#""bus"."audit.log""#),
            (r#""a.b"."c""d""#, r#""a.b"."c""d""#),
            (r#""sales"."audit".log"#, r#""sales"."audit.log""#),
            (r#"x"; DROP TABLE y; --"#, r#""bus"."x; DROP TABLE y; --""#),
        ] {
            let tables: Vec<_> = Table::meanings(address, "bus").unwrap().iter().map(Table::to_string).collect();
            assert_eq!(tables.join(" "), expected);
        }
        for address in ["", "a\0", &"é".repeat(28)] {
            assert_eq!(Table::meanings(address, "bus").unwrap_err().reason, Reason::NameTooLong);
        }
    }
}
