#!/usr/bin/env python3
"""What the standard workload costs ClickHouse, as a MergeTree table with a text index.

    clickhouse.py [--count N]

ClickHouse runs in this process. The script inserts ready-made batches of 10,000 durably, merges them, and prints one
JSON line. A query is the newest 100 hits and their total, and its time is the median of 100 that differ. ClickHouse
removes no duplicates, finds no phrases, and pays for no broker and no API, all of which favours it. After its size is taken, the
table gets a column for each field that the filters, the histogram and the facet use.
"""

import argparse
import json
import statistics
import tempfile
import time
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

from workload import messages

Json = dict[str, Any]
BATCH = 10_000
QUERIES = 100
TABLE = """
    CREATE TABLE audit.messages (
        headers Map(LowCardinality(String), String) CODEC(ZSTD(1)),
        body String CODEC(ZSTD(1)),
        sent DateTime64(6, 'UTC')
            MATERIALIZED parseDateTime64(headers['NServiceBus.TimeSent'], '%Y-%m-%d %H:%i:%s:%f Z', 'UTC')
            CODEC(Delta, ZSTD(1)),
        words String ALIAS concat(arrayStringConcat(mapValues(headers), ' '), ' ', body),
        INDEX search words TYPE text(
            tokenizer = splitByString([' ', '"', ',', ':', '.', '{', '}', '[', ']']),
            preprocessor = lower(words),
            posting_list_codec = 'bitpacking'
        )
    ) ENGINE = MergeTree PARTITION BY toDate(sent) ORDER BY sent TTL toDate(sent) + 8
    SETTINGS ttl_only_drop_parts = 1, fsync_after_insert = 1, index_granularity = 1024
"""
FIELDS = {
    "type LowCardinality(String)": "splitByChar(',', headers['NServiceBus.EnclosedMessageTypes'])[1]",
    "host LowCardinality(String)": "headers['NServiceBus.ProcessingMachine']",
    "started DateTime64(6, 'UTC')": "parseDateTime64(headers['NServiceBus.ProcessingStarted'], {0})",
    "ended DateTime64(6, 'UTC')": "parseDateTime64(headers['NServiceBus.ProcessingEnded'], {0})",
    "handling Int64": "dateDiff('microsecond', started, ended)",
}
PAGE = ["SELECT headers {0} ORDER BY sent DESC LIMIT 100", "SELECT count() {0}"]
# The statements of each request, and its further condition.
BY_TYPE = {
    "Filter by a field": (PAGE, ""),
    "Filter by two fields": (PAGE, "AND handling > 50000"),
    "Histogram of a filter": (["SELECT toStartOfInterval(ended, INTERVAL 10 SECOND), count() {0} GROUP BY 1"], ""),
    "Facet of a filter": (["SELECT host, count() {0} GROUP BY 1 ORDER BY 2 DESC LIMIT 10"], ""),
}


def sql(session: Any, query: str) -> Any:
    return json.loads(session.query(query, "JSONCompact").bytes() or "{}").get("data")


def search(session: Any, word: str) -> float:
    """How many milliseconds a search takes. Without a word, it is the first page of everything."""
    hits = f"FROM audit.messages WHERE hasAllTokens(words, '{word}')" if word else "FROM audit.messages"
    began = time.perf_counter()
    sql(session, f"SELECT headers, body {hits} ORDER BY sent DESC LIMIT 100")
    if int(sql(session, f"SELECT count() {hits}")[0][0]) == 0:
        raise SystemExit(f"ClickHouse does not find {word}")
    return (time.perf_counter() - began) * 1e3


def by_type(session: Any) -> dict[str, float]:
    """The median milliseconds of each request, over all types. Its pages are in the order of its own key."""
    for column, source in FIELDS.items():
        value = source.format("'%Y-%m-%d %H:%i:%s:%f Z', 'UTC'")
        sql(session, f"ALTER TABLE audit.messages ADD COLUMN {column} MATERIALIZED {value}")
        sql(session, f"ALTER TABLE audit.messages MATERIALIZE COLUMN {column.split()[0]} SETTINGS mutations_sync = 1")

    def millis(statements: list[str], condition: str) -> float:
        began = time.perf_counter()
        if not all(sql(session, it.format(f"FROM audit.messages WHERE {condition}")) for it in statements):
            raise SystemExit(f"ClickHouse finds nothing with {condition}")
        return (time.perf_counter() - began) * 1e3

    types = [name for [name] in sql(session, "SELECT DISTINCT type FROM audit.messages")]
    return {
        name: statistics.median(millis(statements, f"type = '{kind}' {more}") for kind in types)
        for name, (statements, more) in BY_TYPE.items()
    }


def store(session: Any, file: Path, count: int) -> tuple[float, list[Json]]:
    """Gives the CPU seconds that it took, and a spread of the messages."""
    workload, cpu = messages(count), 0.0
    sample: list[Json] = []
    while some := list(islice(workload, BATCH)):
        sample += some[:: BATCH // QUERIES]
        file.write_text("\n".join(map(json.dumps, some)))
        before = time.process_time()
        sql(session, f"INSERT INTO audit.messages (headers, body) FROM INFILE '{file}' FORMAT JSONEachRow")
        cpu += time.process_time() - before
    before = time.process_time()
    sql(session, "SYSTEM START MERGES audit.messages")
    sql(session, "OPTIMIZE TABLE audit.messages FINAL")
    return cpu + time.process_time() - before, sample[:: max(1, len(sample) // QUERIES)]


def measure(count: int) -> Json:
    # By name, as the package has no type annotations.
    with tempfile.TemporaryDirectory() as folder, import_module("chdb.session").Session(f"{folder}/data") as session:
        sql(session, "CREATE DATABASE audit")
        sql(session, TABLE)
        # Or merges would run, uncounted, while the next batch is made.
        sql(session, "SYSTEM STOP MERGES audit.messages")
        cpu, sample = store(session, Path(folder, "batch"), count)
        words = {
            "First page": [""] * len(sample),
            "Word search": [json.loads(it["body"])["Customer"]["Name"].split()[-1].lower() for it in sample],
            "Id search": [it["headers"]["NServiceBus.MessageId"] for it in sample],
        }
        times = {name: statistics.median(search(session, word) for word in some) for name, some in words.items()}
        parts = "FROM system.parts WHERE active AND table = 'messages'"
        [[version, disk]] = sql(session, f"SELECT version(), sum(bytes_on_disk) {parts}")
        times |= by_type(session)
    return {"version": version, "cpu_micros": cpu / count * 1e6, "disk_bytes": int(disk) / count, "millis": times}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=200_000)
    print(json.dumps(measure(parser.parse_args().count)))
