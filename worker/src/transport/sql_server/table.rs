//! From a queue's address to its table, and the statements on that.

use std::fmt;

use crate::monitor::{Fault, Reason};

const LONGEST_NAME: usize = 128;
/// `READPAST` passes over the rows that others hold. `FORCESEEK` rules out a scan, which would lock every row that it
/// reads, and with 5,000 locks the server would lock the whole table against the endpoints.
const HINTS: &str = "WITH (UPDLOCK, READPAST, ROWLOCK, FORCESEEK)";

/// It prints as quoted SQL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    /// Another database than the connection's.
    catalog: Option<String>,
    schema: String,
    name: String,
}

impl Table {
    /// Reads `table`, `table@schema` or `table@schema@catalog`. The last two may be in brackets.
    pub fn parse(address: &str, usual_schema: &str, database: &str) -> Result<Self, Fault> {
        let (name, rest) = address.split_once('@').unwrap_or((address, ""));
        let (schema, rest) = part(rest);
        let schema = if schema.is_empty() { part(usual_schema).0 } else { schema };
        let catalog = Some(part(rest).0).filter(|catalog| !catalog.is_empty() && catalog != database);
        let is_name = |name: &str| (1..=LONGEST_NAME).contains(&name.encode_utf16().count()) && !name.contains('\0');
        if ![name, &schema].into_iter().chain(catalog.as_deref()).all(is_name) {
            let rule =
                format_args!("a queue's table, schema and catalog must each have 1 to {LONGEST_NAME} characters");
            return Err(Fault::new(Reason::NameTooLong, rule));
        }
        Ok(Self { catalog, schema, name: name.into() })
    }

    /// What goes before a schema.
    fn in_catalog(&self) -> String {
        self.catalog.as_deref().map(|catalog| quote(catalog) + ".").unwrap_or_default()
    }

    /// Takes the table's name. Gives the names of its columns.
    pub fn columns(&self) -> String {
        format!("SELECT [name] FROM {}[sys].[columns] WHERE [object_id] = OBJECT_ID(@P1)", self.in_catalog())
    }

    /// Takes the table's name. It reads only the catalogue, so it needs no right and waits for no lock.
    pub fn length(&self) -> String {
        format!(
            "SELECT CAST(SUM([rows]) AS bigint) FROM {}[sys].[partitions] \
             WHERE [object_id] = OBJECT_ID(@P1) AND [index_id] <= 1",
            self.in_catalog()
        )
    }

    /// The application lock under which endpoints create it too.
    pub fn creation_lock(&self, database: &str) -> String {
        let Self { catalog, schema, name } = self;
        format!("{}_lock", [catalog.as_deref().unwrap_or(database), schema, name].map(quote).join("."))
    }

    pub fn create(&self) -> [String; 3] {
        [
            format!(
                "CREATE TABLE {self} ([Id] uniqueidentifier NOT NULL, [CorrelationId] varchar(255) NULL, \
                 [ReplyToAddress] varchar(255) NULL, [Recoverable] bit NOT NULL, [Expires] datetime NULL, \
                 [Headers] nvarchar(max) NOT NULL, [Body] varbinary(max) NULL, [RowVersion] bigint IDENTITY(1, 1) NOT NULL)"
            ),
            format!("CREATE NONCLUSTERED INDEX [Index_RowVersion] ON {self} ([RowVersion])"),
            format!(
                "CREATE NONCLUSTERED INDEX [Index_Expires] ON {self} ([Expires]) INCLUDE ([Id], [RowVersion]) \
                 WHERE [Expires] IS NOT NULL"
            ),
        ]
    }

    /// Takes a count and the lowest number. Locks that many rows, and gives the number, the id, the sizes of the
    /// headers and the body, and whether each has expired.
    pub fn lock(&self) -> String {
        format!(
            "SELECT TOP (@P1) [RowVersion], [Id], CAST(DATALENGTH([Headers]) AS bigint), \
             CAST(DATALENGTH([Body]) AS bigint), CASE WHEN [Expires] <= GETUTCDATE() THEN 1 ELSE 0 END \
             FROM {self} {HINTS} WHERE [RowVersion] >= @P2 ORDER BY [RowVersion]"
        )
    }

    /// Takes the number of a row that we have locked.
    pub fn headers(&self) -> String {
        format!("SELECT CAST([Headers] AS nvarchar(max)) FROM {self} {HINTS} WHERE [RowVersion] = @P1")
    }

    /// Takes `count` numbers. With `returns`, it gives the number, the headers and the body of each row.
    pub fn delete(&self, count: usize, returns: bool) -> String {
        let output = " OUTPUT deleted.[RowVersion], CAST(deleted.[Headers] AS nvarchar(max)), deleted.[Body]";
        let (output, numbers) = (if returns { output } else { "" }, parameters(count));
        format!("DELETE [q]{output} FROM {self} AS [q] {HINTS} WHERE [q].[RowVersion] IN ({numbers})")
    }

    /// Takes `count` numbers, and gives those that a row has, whoever holds it.
    pub fn existing(&self, count: usize) -> String {
        format!("SELECT [RowVersion] FROM {self} WITH (NOLOCK) WHERE [RowVersion] IN ({})", parameters(count))
    }

    /// Takes the milliseconds to live, the headers and the body of each of `count` messages.
    pub fn insert(&self, count: usize, has_recoverable: bool) -> String {
        let (column, one) = if has_recoverable { (", [Recoverable]", ", 1") } else { ("", "") };
        let row = |row: usize| {
            let [life, headers, body] = [1, 2, 3].map(|place| 3 * row + place);
            format!("(NEWID(), DATEADD(millisecond, @P{life}, GETUTCDATE()), @P{headers}, @P{body}{one})")
        };
        let rows = (0..count).map(row).collect::<Vec<_>>().join(", ");
        format!("INSERT INTO {self} ([Id], [Expires], [Headers], [Body]{column}) VALUES {rows}")
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}.{}", self.in_catalog(), quote(&self.schema), quote(&self.name))
    }
}

fn parameters(count: usize) -> String {
    (1..=count).map(|number| format!("@P{number}")).collect::<Vec<_>>().join(", ")
}

fn quote(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

/// The schema or catalog at the start of `text`, and what follows its `@`. Inside brackets, two `]` stand for one.
fn part(text: &str) -> (String, &str) {
    let bracketed = text.strip_prefix('[').and_then(|inside| {
        let mut letters = inside.char_indices().peekable();
        while let Some((place, letter)) = letters.next() {
            if letter == ']' && letters.next_if(|&(_, next)| next == ']').is_none() {
                let rest = &inside[place + 1..];
                return Some((
                    inside[..place].replace("]]", "]"),
                    rest.strip_prefix('@').or(rest.is_empty().then_some(""))?,
                ));
            }
        }
        None
    });
    bracketed.unwrap_or_else(|| text.split_once('@').map_or((text.into(), ""), |(bare, rest)| (bare.into(), rest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_its_quoted_table() {
        for (address, expected) in [
            ("audit.log", "[bus].[audit.log]"),
            ("audit@ops", "[ops].[audit]"),
            ("error@[dbo]@[Shop]", "[dbo].[error]"),
            ("error@[]@Sales@more", "[Sales].[bus].[error]"),
            ("[a]@[b@]]c]@[d]]]", "[d]]].[b@]]c].[[a]]]"),
            ("x]; DROP TABLE y; --@[open", "[[open].[x]]; DROP TABLE y; --]"),
        ] {
            assert_eq!(Table::parse(address, "[bus]", "Shop").unwrap().to_string(), expected);
        }
        for address in ["", "@dbo", "a\0", &"a".repeat(129)] {
            assert_eq!(Table::parse(address, "bus", "Shop").unwrap_err().reason, Reason::NameTooLong);
        }
    }
}
