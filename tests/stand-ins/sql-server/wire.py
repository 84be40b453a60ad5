"""TDS packets, and the three ways in which TLS carries them."""

import socket
import ssl
import struct
from collections.abc import Callable
from functools import cache

BATCH, RPC, REPLY, ATTENTION, LOGIN, PRELOGIN = 1, 3, 4, 6, 16, 18
TLS_HANDSHAKE = b"\x16"


@cache
def tls_context(pem: str, is_strict: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    if is_strict:
        context.set_alpn_protocols(["tds/8.0"])
    else:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


class Wire:
    def __init__(self, connection: socket.socket, pem: str) -> None:
        self.socket, self.pem, self.packet_size, self.buffer = connection, pem, 4096, bytearray()
        self.tls: ssl.SSLObject | None = None
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.is_strict = connection.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE
        if self.is_strict:
            self.shake_hands(self.receive_raw, connection.sendall)
            if self.tls is None or self.tls.selected_alpn_protocol() != "tds/8.0":
                raise EOFError

    def start_tls(self) -> None:
        """Before TDS 8, the handshake travels inside packets."""
        self.shake_hands(lambda: self.receive()[1], lambda data: self.send(data, PRELOGIN))

    def shake_hands(self, receive: Callable[[], bytes], send: Callable[[bytes], None]) -> None:
        tls, is_done = tls_context(self.pem, self.is_strict).wrap_bio(self.incoming, self.outgoing, True), False
        while not is_done:
            self.incoming.write(receive())
            try:
                tls.do_handshake()
                is_done = True
            except ssl.SSLWantReadError:
                pass
            if self.outgoing.pending:
                send(self.outgoing.read())
        self.tls = tls

    def receive_raw(self) -> bytes:
        if data := self.socket.recv(1 << 16):
            return data
        raise EOFError

    def read(self, count: int) -> bytes:
        while len(self.buffer) < count:
            if self.tls is None:
                self.buffer += self.receive_raw()
                continue
            try:
                if not (data := self.tls.read(1 << 16)):
                    raise EOFError
                self.buffer += data
            except ssl.SSLWantReadError:
                self.incoming.write(self.receive_raw())
        data = bytes(self.buffer[:count])
        del self.buffer[:count]
        return data

    def receive(self) -> tuple[int, bytes]:
        """The next message's type and content."""
        parts = []
        while True:
            kind, status, size = struct.unpack(">BBH4x", self.read(8))
            parts.append(self.read(size - 8))
            if status & 1:
                return kind, b"".join(parts)

    def send(self, content: bytes, kind: int = REPLY) -> None:
        room, packets = self.packet_size - 8, []
        for number, start in enumerate(range(0, len(content), room), 1):
            part = content[start : start + room]
            packets += [
                struct.pack(">BBHHBx", kind, start + room >= len(content), len(part) + 8, 51, number % 256),
                part,
            ]
        data = b"".join(packets)
        if self.tls is not None:
            self.tls.write(data)
            data = self.outgoing.read()
        self.socket.sendall(data)
