"""From T-SQL to PostgreSQL's SQL. sqlglot parses each statement, and what it cannot parse is a syntax error.

Names lose their letter case, and the table [a].[b].[c] becomes "a.b"."c".
"""

from dataclasses import dataclass, field
from functools import lru_cache

import sqlglot
from sqlglot import exp
from tokens import SqlError

HINTS = {"UPDLOCK", "READPAST", "ROWLOCK", "FORCESEEK", "NOLOCK"}
TYPES = {"BIT": "smallint", "NVARCHAR": "text", "VARCHAR": "text", "VARBINARY": "bytea"}


@dataclass
class Statement:
    # Such as SELECT, or the name of a procedure.
    kind: str
    sql: str = ""
    # The table whose rows it locks.
    locks: str | None = None
    # The parameters that name a table, by their places.
    table_names: list[int] = field(default_factory=list)
    # A procedure's arguments: a place among the parameters, or a literal.
    arguments: dict[str, int | str] = field(default_factory=dict)


def place(parameter: exp.Expr) -> int:
    return int(parameter.name.removeprefix("P")) - 1


def table_name(table: exp.Table, database: str) -> str:
    schema = f"{table.catalog or database}.{table.db or 'dbo'}"
    return ".".join('"' + name.lower().replace('"', '""') + '"' for name in (schema, table.name))


@lru_cache(maxsize=4096)
def object_name(text: str, database: str) -> str:
    return table_name(exp.to_table(text, dialect="tsql"), database)


@lru_cache(maxsize=4096)
def translate(text: str, database: str) -> list[Statement]:
    try:
        return [statement(tree, database) for tree in sqlglot.parse(text, "tsql") if tree]
    except sqlglot.errors.SqlglotError as error:
        raise SqlError(102, f"Incorrect syntax: {error}") from error


def statement(tree: exp.Expr, database: str) -> Statement:
    if isinstance(tree, exp.Command):
        raise SqlError(102, f"Incorrect syntax near '{tree.name}'.")
    if isinstance(tree, exp.Execute):
        values = {it.left.name: it.right for it in tree.expressions}
        arguments = {name: place(it) if isinstance(it, exp.Parameter) else it.name for name, it in values.items()}
        return Statement(tree.this.name, arguments=arguments)
    if isinstance(tree, exp.Set | exp.Transaction | exp.Commit | exp.Rollback):
        return Statement(tree.key.upper())
    if isinstance(tree, exp.Create) and tree.kind == "SCHEMA":
        return Statement("CREATE", f'CREATE SCHEMA "{database}.{tree.this.db.lower()}"')

    result = Statement(tree.key.upper())
    hints = {hint.name.upper() for group in tree.find_all(exp.WithTableHint) for hint in group.expressions}
    if hints - HINTS:
        raise SqlError(321, f"{hints - HINTS} is not a recognized table hints option.")
    if "FORCESEEK" in hints and not tree.find(exp.Where):
        raise SqlError(8622, "Query processor could not produce a query plan because of the hints.")
    alias = isinstance(tree, exp.Delete) and tree.args.pop("tables", None)
    rewrite(tree, database, result)
    table = tree.find(exp.Table)
    lock = (" FOR UPDATE" if "UPDLOCK" in hints else "") + (" SKIP LOCKED" if "READPAST" in hints else "")
    if alias:
        rows = f"SELECT ctid FROM {sql(table)} {sql(tree.args['where'])}{lock}"
        result.sql = f"DELETE FROM {sql(table)} WHERE ctid = ANY (ARRAY ({rows})) {sql(tree.args.get('returning'))}"
    else:
        result.sql = sql(tree) + lock
    if table and (lock or isinstance(tree, exp.Delete)):
        result.locks = f'"{table.db}"."{table.name}"'
    return result


def sql(tree: exp.Expr | None) -> str:
    return tree.sql("postgres", identify=True) if tree else ""


def rewrite(tree: exp.Expr, database: str, result: Statement) -> None:
    if isinstance(tree, exp.Create) and "INDEX" in (tree.kind or ""):
        # PostgreSQL has no clustered index, and names indexes within a schema.
        tree.set("kind", "INDEX")
        tree.this.set("this", None)
    for node in reversed(list(tree.dfs())):
        match node:
            case exp.Identifier():
                node.set("this", node.name.lower())
            case exp.Table():
                node.set("db", exp.to_identifier(f"{node.catalog or database}.{node.db or 'dbo'}"))
                node.set("catalog", None)
                node.set("hints", None)
            case exp.Column() if node.table == "deleted":
                node.set("table", None)
            case exp.Ordered():
                node.set("nulls_first", bool(node.args.get("desc")))
            case exp.DataType() if node.this.name in TYPES:
                node.replace(exp.var(TYPES[node.this.name]))
            case exp.Parameter():
                if node.parent and "OBJECT_ID" in node.parent.sql("tsql")[:9]:
                    result.table_names.append(place(node))
                node.replace(exp.var(f"${place(node) + 1}"))
