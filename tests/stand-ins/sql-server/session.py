"""The requests of one connection."""

import struct
from typing import Any

import tokens
import wire
from engine import Engine
from tokens import Reader, SqlError
from translation import translate

EXECUTE_SQL, PREPARE, EXECUTE, PREPARE_AND_EXECUTE, UNPREPARE = 10, 11, 12, 13, 15
SELECT_COMMAND = 0xC1


class Session:
    def __init__(self, connection: wire.Wire, engine: Engine) -> None:
        self.wire, self.engine = connection, engine
        # What the client was last told of its transaction.
        self.transaction = 0
        self.prepared: list[str] = []

    def serve(self) -> None:
        while True:
            kind, request = self.wire.receive()
            self.answer: list[bytes] = []
            if kind == wire.ATTENTION:
                self.wire.send(tokens.done(status=tokens.ATTENTION))
                continue
            last = tokens.DONE if kind == wire.BATCH else tokens.DONE_PROCEDURE
            try:
                self.handle(kind, Reader(request))
                self.answer.append(tokens.done(last))
            except SqlError as failure:
                self.engine.roll_back()
                self.answer += [tokens.error(failure), self.transaction_change(), tokens.done(last, tokens.FAILED)]
            self.wire.send(b"".join(self.answer))

    def handle(self, kind: int, request: Reader) -> None:
        headers = request.read(request.number(4) - 4)
        if struct.unpack_from("<Q", headers, 6)[0] != self.transaction:
            raise SqlError(3989, "New request is not allowed to start because it should come with valid descriptor.")
        if kind == wire.BATCH:
            self.run(request.read().decode("utf-16-le"), [], tokens.DONE)
            return
        before = self.transaction
        self.call(request)
        if self.transaction != before:
            raise SqlError(266, "Transaction count after EXECUTE indicates a mismatching number of BEGIN and COMMIT.")

    def call(self, request: Reader) -> None:
        if (letters := request.number(2)) != 0xFFFF:
            raise SqlError(2812, f"Could not find stored procedure '{request.read(2 * letters).decode('utf-16-le')}'.")
        procedure, _flags, values = request.number(2), request.number(2), []
        while request.tell() < len(request.getbuffer()):
            _name, _status = request.text(1), request.number(1)
            values.append(request.value())
        if len(values) > 2100:
            raise SqlError(8003, "The incoming request has too many parameters.")
        output = b""
        if procedure == EXECUTE_SQL:
            self.run(values[0], values[2:], tokens.DONE_IN_PROCEDURE)
        elif procedure in (PREPARE, PREPARE_AND_EXECUTE):
            self.prepared.append(values[2])
            if procedure == PREPARE_AND_EXECUTE:
                self.run(values[2], values[3:], tokens.DONE_IN_PROCEDURE)
            output = struct.pack("<BHBBIH", 0xAC, 0, 0, 1, 0, 0) + tokens.INT[0] + tokens.INT[1](len(self.prepared))
        elif procedure == EXECUTE:
            self.run(self.prepared[values[0] - 1], values[1:], tokens.DONE_IN_PROCEDURE)
        elif procedure != UNPREPARE:
            raise SqlError(2812, f"Could not find stored procedure {procedure}.")
        self.answer.append(struct.pack("<Bi", 0x79, 0) + output)

    def run(self, text: str, values: list[Any], done: int) -> None:
        if text.strip() == "IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION":
            # Microsoft's driver ends each connection with this.
            self.engine.roll_back()
            self.answer.append(self.transaction_change())
            return
        for statement in translate(text, self.engine.database):
            columns, rows, count = self.engine.run(statement, values)
            self.answer += [tokens.result(columns, rows) if columns else b"", self.transaction_change()]
            self.engine.fail_if_told(statement)
            status = tokens.MORE | (tokens.COUNTED if count >= 0 else 0)
            self.answer.append(tokens.done(done, status, max(count, 0), SELECT_COMMAND if columns else 0))

    def transaction_change(self) -> bytes:
        old, self.transaction = self.transaction, self.engine.transaction
        if old == self.transaction:
            return b""
        if self.transaction:
            return tokens.change(8, struct.pack("<BQ", 8, self.transaction))
        return tokens.change(9, b"\0", struct.pack("<BQ", 8, old))
