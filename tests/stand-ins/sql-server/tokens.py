"""The tokens of an answer, and the values of a request."""

import struct
import uuid
from collections.abc import Callable, Iterable, Sequence
from io import BytesIO
from typing import Any

COLLATION = b"\x09\x04\xd0\x00\x34"
DONE, DONE_PROCEDURE, DONE_IN_PROCEDURE = 0xFD, 0xFE, 0xFF
MORE, FAILED, COUNTED, ATTENTION = 0x01, 0x02, 0x10, 0x20
NULL_LENGTH = 2**64 - 1


class SqlError(Exception):
    def __init__(self, number: int, message: str) -> None:
        super().__init__(message)
        self.number = number


def utf16(text: str) -> bytes:
    return text.encode("utf-16-le")


def short_text(text: str) -> bytes:
    return bytes([len(utf16(text)) // 2]) + utf16(text)


def sized(token: int, content: bytes) -> bytes:
    return struct.pack("<BH", token, len(content)) + content


def change(kind: int, new: bytes, old: bytes = b"\0") -> bytes:
    return sized(0xE3, bytes([kind]) + new + old)


def error(failure: SqlError) -> bytes:
    text = utf16(str(failure)[:1000])
    start = struct.pack("<iBBH", failure.number, 1, 16, len(text) // 2)
    return sized(0xAA, start + text + short_text("stand-in") + short_text("") + struct.pack("<I", 1))


def done(token: int = DONE, status: int = 0, count: int = 0, command: int = 0) -> bytes:
    return struct.pack("<BHHQ", token, status, command, count)


def fixed(width: int, encode: Callable[[Any], bytes]) -> Callable[[Any], bytes]:
    return lambda value: b"\0" if value is None else bytes([width]) + encode(value)


def chunked(data: bytes | None) -> bytes:
    if data is None:
        return struct.pack("<Q", NULL_LENGTH)
    return struct.pack("<QI", len(data), len(data)) + (data + bytes(4) if data else b"")


INT = (b"\x26\x04", fixed(4, struct.Struct("<i").pack))
TEXT = (b"\xe7\xff\xff" + COLLATION, lambda text: chunked(None if text is None else utf16(text)))
# By PostgreSQL's id of the type.
TYPES: dict[int, tuple[bytes, Callable[[Any], bytes]]] = {
    17: (b"\xa5\xff\xff", chunked),
    20: (b"\x26\x08", fixed(8, struct.Struct("<q").pack)),
    21: INT,
    23: INT,
    25: TEXT,
    2950: (b"\x24\x10", fixed(16, lambda value: value.bytes_le)),
}


def result(columns: Sequence[tuple[str, int]], rows: Iterable[Sequence[Any]]) -> bytes:
    parts = [struct.pack("<BH", 0x81, len(columns))]
    parts += [struct.pack("<IH", 0, 1) + TYPES[kind][0] + short_text(name) for name, kind in columns]
    encoders = [TYPES[kind][1] for _, kind in columns]
    for row in rows:
        parts.append(b"\xd1")
        parts += [encode(value) for encode, value in zip(encoders, row, strict=True)]
    return b"".join(parts)


class Reader(BytesIO):
    def number(self, width: int) -> int:
        return int.from_bytes(self.read(width), "little")

    def text(self, width: int) -> str:
        return self.read(2 * self.number(width)).decode("utf-16-le")

    def value(self) -> Any:
        """A parameter's type, and then its value."""
        kind = self.number(1)
        if kind == 0x1F:
            return None
        if kind in (0x24, 0x26, 0x68):
            self.read(1)
            data = self.read(self.number(1))
            if not data:
                return None
            return uuid.UUID(bytes_le=data) if kind == 0x24 else int.from_bytes(data, "little", signed=True)
        if kind not in (0xA5, 0xA7, 0xE7):
            raise SqlError(8009, f"The data type {kind:#x} is unknown.")
        is_chunked = self.number(2) == 0xFFFF
        self.read(0 if kind == 0xA5 else len(COLLATION))
        length = self.number(8 if is_chunked else 2)
        if length == (NULL_LENGTH if is_chunked else 0xFFFF):
            return None
        data = b"".join(iter(lambda: self.read(self.number(4)), b"")) if is_chunked else self.read(length)
        return data if kind == 0xA5 else data.decode("utf-16-le" if kind == 0xE7 else "cp1252")
