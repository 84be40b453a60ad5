"""Runs statements on PostgreSQL.

`EXEC stand_in @Fail = 1205, @On = 'DELETE'` fails the next DELETE after its rows. `EXEC stand_in` gives the most rows
that one transaction has locked.
"""

import itertools
from typing import Any

import psycopg
from tokens import SqlError
from translation import Statement, object_name

DATABASES = ["bus", "sales"]
ESCALATION_THRESHOLD = 5000
# SQL Server's number for each of PostgreSQL's states.
NUMBERS = {"42P01": 208, "3F000": 2760, "42P07": 2714, "42703": 207, "23502": 515, "40P01": 1205}
FUNCTIONS = """
    CREATE FUNCTION getutcdate() RETURNS timestamp RETURN clock_timestamp() AT TIME ZONE 'UTC';
    CREATE FUNCTION datalength(text) RETURNS bigint RETURN 2 * length($1);
    CREATE FUNCTION datalength(bytea) RETURNS bigint RETURN octet_length($1);
    CREATE FUNCTION object_id(text) RETURNS oid STABLE RETURN to_regclass($1);
    CREATE FUNCTION count_rows(regclass, OUT count bigint) LANGUAGE plpgsql STABLE
        AS $$ BEGIN EXECUTE 'SELECT count(*) FROM ' || $1 INTO count; END $$
"""
CATALOGUE = """
    CREATE SCHEMA "{0}.dbo";
    CREATE SCHEMA "{0}.sys";
    CREATE VIEW "{0}.sys".columns AS
        SELECT attrelid AS object_id, attname::text AS name, format_type(atttypid, NULL) AS type FROM pg_attribute
        WHERE attnum > 0 AND NOT attisdropped AND attrelid::regclass::text LIKE '"{0}.%';
    CREATE VIEW "{0}.sys".partitions AS
        SELECT oid AS object_id, 0 AS index_id, count_rows(oid) AS rows FROM pg_class WHERE relkind = 'r'
"""

transactions = itertools.count(1)
failures: dict[str, int] = {}
most_locked = 0

Outcome = tuple[list[tuple[str, int]], list[Any], int]


def set_up(url: str) -> None:
    with psycopg.connect(url) as connection:
        for script in [FUNCTIONS, *map(CATALOGUE.format, DATABASES)]:
            connection.execute(script)


class Engine:
    def __init__(self, url: str, database: str) -> None:
        try:
            self.connection = psycopg.connect(url, autocommit=True, cursor_factory=psycopg.RawCursor)
        except psycopg.OperationalError as error:
            raise EOFError from error
        self.database, self.transaction, self.locked = database, 0, 0

    def close(self) -> None:
        self.connection.close()

    def roll_back(self) -> None:
        if self.transaction:
            self.run(Statement("ROLLBACK"), [])

    def fail_if_told(self, statement: Statement) -> None:
        if number := failures.pop(statement.kind, None):
            raise SqlError(number, "The stand-in was told to fail.")

    def run(self, statement: Statement, values: list[Any]) -> Outcome:
        """Returns the columns, the rows, and the count of rows or -1."""
        arguments = {name: values[it] if isinstance(it, int) else it for name, it in statement.arguments.items()}
        match statement.kind:
            case "SET":
                pass
            case "TRANSACTION":
                self.execute("BEGIN", [])
                self.transaction, self.locked = next(transactions), 0
            case "COMMIT" | "ROLLBACK" if not self.transaction:
                raise SqlError(3902, f"The {statement.kind} request has no corresponding BEGIN TRANSACTION.")
            case "COMMIT" | "ROLLBACK":
                self.execute(statement.kind, [])
                self.transaction = 0
            case "sp_getapplock" if self.transaction:
                self.execute("SELECT pg_advisory_xact_lock(hashtext($1))::text", [arguments["Resource"]])
            case "stand_in" if arguments:
                failures[arguments["On"]] = int(arguments["Fail"])
            case "stand_in":
                return [("locked", 20)], [(most_locked,)], 1
            case _ if statement.sql:
                return self.query(statement, list(values))
            case _:
                raise SqlError(2812, f"{statement.kind} cannot be run here.")
        return [], [], -1

    def query(self, statement: Statement, values: list[Any]) -> Outcome:
        global most_locked
        for place in statement.table_names:
            values[place] = object_name(values[place], self.database)
        outcome = self.execute(statement.sql, values)
        if statement.locks and self.transaction:
            self.locked += outcome[2]
            most_locked = max(most_locked, self.locked)
            if outcome[2] >= ESCALATION_THRESHOLD:
                self.execute(f"LOCK TABLE {statement.locks}", [])
        return outcome

    def execute(self, sql: str, values: list[Any]) -> Outcome:
        try:
            cursor = self.connection.execute(sql, values, prepare=False, binary=True)
        except psycopg.Error as error:
            if self.connection.broken:
                raise EOFError from error
            raise SqlError(NUMBERS.get(error.sqlstate or "", 50000), str(error)) from error
        columns = [(column.name, column.type_code) for column in cursor.description or []]
        return columns, cursor.fetchall() if columns else [], cursor.rowcount
