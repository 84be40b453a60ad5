"""From the first packet to a signed-in connection. The one login is `bus`, with the password `hunter2`."""

import base64
import json
import struct
import time

import tokens
from engine import DATABASES
from tokens import Reader, SqlError, change, short_text
from wire import LOGIN, Wire

VERSION, ENCRYPTION, INSTANCE, THREAD, MARS, FEDERATED = 0, 1, 2, 3, 4, 6
OFF, ON, NOT_SUPPORTED = b"\0", b"\1", b"\2"
FEDERATED_FEATURE = 2
PRODUCT_VERSION = b"\x10\x00\x03\xe8"


def negotiate(wire: Wire) -> bool:
    """Returns whether only the login is encrypted."""
    _, request = wire.receive()
    asked, place = {}, 0
    while request[place] != 0xFF:
        option, start, size = struct.unpack_from(">BHH", request, place)
        asked[option], place = request[start : start + size], place + 5
    encryption = NOT_SUPPORTED if wire.is_strict else OFF if asked[ENCRYPTION] == OFF else ON
    options = {VERSION: PRODUCT_VERSION + bytes(2), ENCRYPTION: encryption, INSTANCE: OFF, THREAD: b"", MARS: OFF}
    options |= {FEDERATED: ON} if FEDERATED in asked else {}
    table, start = b"", 5 * len(options) + 1
    for option, value in options.items():
        table, start = table + struct.pack(">BHH", option, start, len(value)), start + len(value)
    wire.send(table + b"\xff" + b"".join(options.values()))
    if not wire.is_strict:
        wire.start_tls()
    return encryption == OFF


def field(request: bytes, place: int) -> bytes:
    start, letters = struct.unpack_from("<HH", request, place)
    return request[start : start + 2 * letters]


def access_token(request: bytes) -> str | None:
    if not request[27] & 0x10:
        return None
    features = Reader(request[struct.unpack_from("<I", request, struct.unpack_from("<H", request, 56)[0])[0] :])
    while (feature := features.number(1)) != 0xFF:
        content = Reader(features.read(features.number(4)))
        if feature == FEDERATED_FEATURE:
            content.read(1)
            return content.read(content.number(4)).decode("utf-16-le")
    return None


def check(request: bytes) -> str:
    """Returns the database."""
    if token := access_token(request):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        if claims["aud"] != "https://database.windows.net" or claims["exp"] <= time.time():
            raise SqlError(18456, "Login failed for user '<token-identified principal>'.")
    else:
        password = bytes((byte ^ 0xA5) >> 4 | (byte ^ 0xA5) << 4 & 0xFF for byte in field(request, 44))
        if (field(request, 40), password) != (tokens.utf16("bus"), tokens.utf16("hunter2")):
            raise SqlError(18456, "Login failed for this user.")
    database = field(request, 68).decode("utf-16-le").lower()
    if database not in DATABASES:
        raise SqlError(4060, f'Cannot open database "{database}" requested by the login. The login failed.')
    return database


def log_in(wire: Wire, elsewhere: tuple[str, int] | None) -> str | None:
    """Returns the database, unless the client is refused or sent `elsewhere`."""
    is_login_only = negotiate(wire)
    kind, request = wire.receive()
    assert kind == LOGIN
    if is_login_only:
        wire.tls = None
    try:
        database = check(request)
    except SqlError as failure:
        wire.send(tokens.error(failure) + tokens.done(status=tokens.FAILED))
        return None
    packet_size = struct.unpack_from("<I", request, 8)[0] or 4096
    answer = change(1, short_text(database), short_text("master")) + change(7, b"\x05" + tokens.COLLATION)
    answer += tokens.sized(0xAD, b"\x01\x74\x00\x00\x04" + short_text("Microsoft SQL Server") + PRODUCT_VERSION)
    answer += change(4, short_text(str(packet_size)), short_text("4096"))
    if access_token(request):
        answer += struct.pack("<BBIB", 0xAE, FEDERATED_FEATURE, 0, 0xFF)
    if elsewhere:
        route = struct.pack("<BHH", 0, elsewhere[1], len(elsewhere[0])) + tokens.utf16(elsewhere[0])
        answer += change(20, struct.pack("<H", len(route)) + route, bytes(2))
    wire.send(answer + tokens.done())
    wire.packet_size = packet_size
    return None if elsewhere else database
