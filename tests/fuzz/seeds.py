"""Writes the fuzzer's first inputs into a folder. The first byte of each chooses the parser."""

import json
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

SETTINGS = [
    "1.02:03:04.5",
    "2 days 3h",
    "1.5 MiB",
    "https://example.com:8443, 10.0.0.0/8",
    "amqps://ada:secret@broker:5671/sales",
    'host=a:5672,b;UseTls=true;Password="x;y";RequestedHeartbeat=30;ManagementApiUrl=http://a',
    "DefaultEndpointsProtocol=https;AccountName=a;AccountKey=YQ==;EndpointSuffix=example.com",
    "Host=a,[::1]:2;Username=ada;SSL Mode=VerifyCA;Queue Schema=bus",
    "postgresql://ada:secret@db:5432/bus?sslmode=require",
    "AccessKeyId=a;SecretAccessKey=b;Region=eu-west-1;ReservedBytesInMessageSize=10",
    "BlobEndpoint=http://a/b;SharedAccessSignature=sv=1&sig=a",
    "Endpoint=sb://a:5671/;SharedAccessKeyName=n;SharedAccessKey=k=;TransportType=AmqpWebSockets;HierarchyNamespace=h",
    "Endpoint=sb://a/;Authentication=Managed Identity;ClientId=c;EnablePartitioning=true",
    "Server=tcp:a\\b,1433;Database=c;UID=d;PWD='e;f';Encrypt=Strict;Failover Partner=[::1];Connect Timeout=5",
    "audit@[a]]b]@c",
]
BODIES = [
    ("Content-Encoding=gzip", zlib.compress(rb'{"a":"\u00e9 <b>&#246;</b>"}', wbits=31)),
    ("Content-Encoding=deflate", zlib.compress(b"aB3+" * 99)),
    ("Content-Encoding=zstd, br", b"\x0b\x00\x80a\x03"),
    ("NServiceBus.ContentType=text/xml; charset=utf-16", "<a>&amp;</a>".encode("utf-16")),
    ("NServiceBus.ContentType=application/x-protobuf", b"\x12\x09\x0a\x07LOT-507\x18\x96\x01"),
]
QUERIES = [
    'type:(A OR B*) -(host:"a\\"b" AND NOT x) critical_time:[1s TO 5 s} size:>=10Ki header."$.a":* body.a.b:>1.5',
    '{"a":[{"b":"\\u00e9"},1.50,null]}',
    '<r x="1"><a><b>&amp;</b><b><![CDATA[c]]></b></a></r>',
    '"late refu*" *fund 订单 ada@example.com d01cdda1-d4e9-46ac-b253-e8ff1a105253',
    "2031-04-09T10:15:30.250+02:00",
    "2031-04-09 08:15:30:250000 Z",
]


def header_frame(headers: dict[str, str]) -> bytes:
    fields = ((name.encode(), value.encode()) for name, value in headers.items())
    table = b"".join(bytes([len(name)]) + name + b"S" + struct.pack(">I", len(value)) + value for name, value in fields)
    payload = struct.pack(">HHQHI", 60, 0, 0, 0x2080, len(table)) + table + b"\x01m"
    return struct.pack(">BHI", 2, 1, len(payload)) + payload + b"\xce"


def amqp_message(headers: dict[str, str], body: bytes) -> bytes:
    def sized(code: int, content: bytes) -> bytes:
        return struct.pack(">BI", code, len(content)) + content

    def mapping(items: list[bytes]) -> bytes:
        return sized(0xD1, struct.pack(">I", len(items)) + b"".join(items))

    annotations = mapping([sized(0xB3, b"x-opt-sequence-number"), b"\x55\x07"])
    properties = mapping([sized(0xB1, text.encode()) for pair in headers.items() for text in pair])
    return b"\0Sr" + annotations + b"\0Ss\xc0\x04\x01\xa1\x01m\0St" + properties + b"\0Su" + sized(0xB0, body)


def seeds() -> Iterator[bytes]:
    for line in (Path(__file__).parent / "../data/audit-messages.jsonl").read_text().splitlines():
        sample = json.loads(line)
        head = "".join(f"{name}={value}\n" for name, value in sample["headers"].items())
        yield f"m{head}\n{sample.get('body', '')}".encode()
        yield b"f" + header_frame(sample["headers"])
        yield b"a" + amqp_message(sample["headers"], sample.get("body", "").encode())
        wrapper = {"Id": "a", "Headers": sample["headers"], "Body": "YQ==", "MessageIntent": 1}
        yield from (f"w{json.dumps(value)}".encode() for value in (wrapper, sample["headers"]))
    for header, body in BODIES:
        yield f"mNServiceBus.ProcessingEndpoint=a\n{header}\n\n".encode() + body
    yield b"a" + amqp_message({"NServiceBus.Transport.Encoding": "wcf/byte-array"}, b"\x40\x01a\x08\x01n\x9f\x02{}")
    yield from (f"s{text}".encode() for text in SETTINGS)
    yield from (f"q{text}".encode() for text in QUERIES)
    yield b"b\x01\x05a" + bytes(40)


for number, seed in enumerate(seeds()):
    Path(sys.argv[1], f"seed-{number}").write_bytes(seed)
