"""Messages between the parent and a worker."""

import pickle
import socket
import struct
from typing import Any

# The mark tells a message from a kernel's write to the wrong descriptor, whose bytes would
# otherwise be taken for a length and waited for.
_MARK = b"opcf"
_HEAD = struct.Struct("4sQ")


class Garbled(Exception):
    """The bytes that arrived are not a valid message."""


def send(link: socket.socket, message: object) -> None:
    packed = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    link.sendall(_HEAD.pack(_MARK, len(packed)) + packed)


def receive(link: socket.socket) -> Any:
    """Raises `EOFError` once the other side has gone."""
    head = _read(link, 1)
    if head == _MARK[:1]:
        head += _read(link, _HEAD.size - 1)
    if not head.startswith(_MARK):
        raise Garbled
    packed = _read(link, _HEAD.unpack(head)[1])
    try:
        return pickle.loads(packed)
    except Exception as error:
        raise Garbled from error


def _read(link: socket.socket, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        if not (count := link.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return data
