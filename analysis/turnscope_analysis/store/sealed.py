"""JSON that ends with its own checksum, since a changed digit would still parse."""

import re
import zlib

import msgspec

_SEAL = re.compile(rb',"crc32":"([^"]{8})"}')
_SEAL_BYTES = len(',"crc32":"00000000"}')


def encode(value: msgspec.Struct | dict[str, object]) -> bytes:
    body = msgspec.json.encode(value)[:-1]
    return b'%s,"crc32":"%08x"}' % (body, zlib.crc32(body))


def verified(data: bytes) -> bytes:
    """Raises msgspec.DecodeError if the checksum is wrong. Release 0.1.0 wrote none."""
    seal = _SEAL.fullmatch(data[-_SEAL_BYTES:])
    if seal and seal[1] != b"%08x" % zlib.crc32(data[:-_SEAL_BYTES]):
        raise msgspec.DecodeError("its checksum is wrong")
    return data
