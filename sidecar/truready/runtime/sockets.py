"""The TCP sockets of the pod's other processes, from the kernel's sock_diag.

/proc/net/tcp says the same, but walks every connection of the node, and takes 60 times as long.
"""

import contextlib
import math
import socket
import struct
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from truready.settings import Address

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP = 4, 20, 0x301
_LISTENING, _IN_ANY_STATE = 1 << 10, 0xFFF
_ERROR, _DONE = 2, 3
#: struct nlmsghdr, and then struct inet_diag_req_v2.
_REQUEST = struct.Struct("=IHHIIBBxxI48x")
#: struct nlmsghdr, and the status that follows it at the end of a dump.
_HEAD = struct.Struct("=IH10xi")
#: Where struct inet_diag_msg has them, from the start of a message.
_PORT_AT, _HOST_AT, _INODE_AT = 20, 24, 84
_RECENT = 0.05


class PodSockets:
    def __init__(self) -> None:
        self._recent: tuple[float, dict[int, int]] = -math.inf, {}

    def recent_listeners(self) -> dict[int, int]:
        """Return the pod's listeners, from a recent look if there is one.

        For checks that wake together. It is no proof of anything, and empty if unknown.
        """
        if time.monotonic() - self._recent[0] > _RECENT:
            self._recent = time.monotonic(), self.listeners() or {}
        return self._recent[1]

    def listeners(self) -> dict[int, int] | None:
        """Return the port of each listening socket, by its inode. None if that is unknown."""
        found = self.addresses()
        return None if found is None else {inode: each.port for inode, each in found.items()}

    def addresses(self) -> dict[int, Address] | None:
        """Return where each of those sockets listens."""
        found = _sockets(_LISTENING)
        return found and {i: each for i, each in found.items() if i not in self._own_listeners}

    def any_open(self) -> bool:
        """Whether another process may have any socket. That of a dead one has the inode 0."""
        own, found = _own_inodes(), _sockets(_IN_ANY_STATE)
        return found is None or bool(found.keys() - own - _own_inodes() - {0})

    @cached_property
    def _own_listeners(self) -> set[int]:
        """The sidecar's servers have all started before its first look."""
        return _own_inodes()


def _sockets(states: int) -> dict[int, Address] | None:
    try:
        return dict([*_dump(socket.AF_INET, states), *_dump(socket.AF_INET6, states)])
    except OSError:  # as in a sandbox that has no sock_diag
        return None


def _own_inodes() -> set[int]:
    inodes = set()
    for file in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if file.is_socket():
                inodes.add(file.stat().st_ino)
    return inodes


def _dump(family: int, states: int) -> Iterator[tuple[int, Address]]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.setblocking(False)  # the kernel answers within the call
        head = (_REQUEST.size, _BY_FAMILY, _DUMP, 0, 0)
        kernel.send(_REQUEST.pack(*head, family, socket.IPPROTO_TCP, states))
        while True:
            data, at = kernel.recv(65536), 0
            while at < len(data):
                length, kind, status = _HEAD.unpack_from(data, at)
                if kind in (_ERROR, _DONE):
                    if status:
                        raise OSError(-status, "sock_diag failed")
                    return
                (inode,) = struct.unpack_from("=I", data, at + _INODE_AT)
                (port,) = struct.unpack_from("!H", data, at + _PORT_AT)
                host = data[at + _HOST_AT : at + _HOST_AT + (4 if family == socket.AF_INET else 16)]
                yield inode, Address(socket.inet_ntop(family, host) if any(host) else "", port)
                at += length
