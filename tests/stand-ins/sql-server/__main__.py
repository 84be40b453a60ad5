"""Stands in for SQL Server: it speaks TDS, and has PostgreSQL run the statements, so that locks are real.

usage: python FOLDER IP PORT GATEWAY_PORT CERTIFICATE_AND_KEY POSTGRESQL_URL

The gateway sends each login on to PORT. The SQL Server Browser knows PORT as that of the instance "Shop".
"""

import contextlib
import socket
import socketserver
import sys
import threading

import engine
import login
from session import Session
from wire import Wire

ip, port, gateway_port, pem, postgresql = sys.argv[1:]


class Client(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        is_gateway = self.request.getsockname()[1] == int(gateway_port)
        with contextlib.suppress(OSError, EOFError):
            wire = Wire(self.request, pem)
            if database := login.log_in(wire, ("localhost", int(port)) if is_gateway else None):
                with contextlib.closing(engine.Engine(postgresql, database)) as running:
                    Session(wire, running).serve()


class Browser(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        question, channel = self.request
        if question.rstrip(b"\0").lower() == b"\x04shop":
            text = f"ServerName;DB;InstanceName;SHOP;IsClustered;No;Version;16.0.1000.6;tcp;{port};;".encode()
            channel.sendto(b"\x05" + len(text).to_bytes(2, "little") + text, self.client_address)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128


engine.set_up(postgresql)
for server in [
    socketserver.UDPServer((ip, 1434), Browser),
    Server((ip, int(port)), Client),
    Server(("127.0.0.1", int(gateway_port)), Client),
    Server(("127.0.0.1", int(port)), Client),
]:
    threading.Thread(target=server.serve_forever).start()
