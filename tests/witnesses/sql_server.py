"""Microsoft's own driver as an endpoint: `CONNECTION_STRING QUEUE [COUNT]`.

With a count, it reads that many messages and prints them. Otherwise it sends those on its standard input. Each is a
line of JSON.
"""

import json
import sys

import mssql_python

cursor, table = mssql_python.connect(sys.argv[1], autocommit=True).cursor(), f"[dbo].[{sys.argv[2]}]"
if len(sys.argv) == 3:
    for message in map(json.loads, sys.stdin):
        insert = f"INSERT INTO {table} (Id, Recoverable, Headers, Body) VALUES (NEWID(), 1, ?, ?)"
        cursor.execute(insert, json.dumps(message["headers"], ensure_ascii=False), message["body"].encode())
else:
    cursor.execute(f"SELECT TOP ({int(sys.argv[3])}) Id, RowVersion, Headers, Body FROM {table} ORDER BY RowVersion")
    for _, _, headers, body in cursor.fetchall():
        print(json.dumps({"headers": json.loads(headers), "body": body.decode()}))
