//! Looks for what is wrong with a queue's table: its numbers run out, or it still has rows that are too large to take.

use tokio_postgres::{Client, Error, Row, types::Type};

use super::{
    pool::{answer, fault},
    table::Table,
};
use crate::{
    monitor::{Fault, Reason},
    transport::tables::Watch,
};

/// Brings the warnings up to date. It only reads.
pub async fn inspect(client: &Client, table: &Table, watch: &Watch) -> Result<(), Fault> {
    let name = table.to_string();
    let (left, mut gone) = (watch.left(&name), Vec::new());
    if !left.is_empty() {
        let rows = answer(client.query_typed(&table.missing(), &[(&left, Type::INT8_ARRAY)])).await?;
        gone.extend(rows.iter().filter_map(|row| row.try_get::<_, i64>(0).ok()));
    }
    let sequence = answer(client.query_typed_opt(&table.sequence(), &[(&name, Type::TEXT)])).await?;
    let running_out = sequence.map_or(Ok(None), |row| running_out(table, &row, watch.last_taken(&name)));
    watch.update(&name, &gone, running_out.map_err(|error| fault(&error))?);
    Ok(())
}

/// Half of a `serial` lasts six days at 2,000 messages a second, which leaves time for a planned change.
/// `last_taken` stands in for the sequence, which a user who only receives may not read.
fn running_out(table: &Table, sequence: &Row, last_taken: i64) -> Result<Option<Fault>, Error> {
    let (name, last, most): (&str, Option<i64>, i64) =
        (sequence.try_get(0)?, sequence.try_get(1)?, sequence.try_get(2)?);
    let used = last.unwrap_or(last_taken);
    Ok((used > most / 2).then(|| {
        Fault::new(
            Reason::SequenceRunningOut,
            format_args!(
                "the table {table} has used {used} of its {most} row numbers, and after the last nobody can send to it; \
                 as its owner, run: ALTER TABLE {table} ALTER COLUMN seq TYPE bigint; \
                 ALTER SEQUENCE {name} AS bigint NO MAXVALUE;"
            ),
        )
    }))
}
