"""A network namespace that lasts, with nothing in it but a loopback interface."""

import errno
import fcntl
import os
import socket
import struct
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

_SOCKET_MAKER = Path(__file__).with_name("socket_maker.py")
_START_SECONDS = 20
_LONGEST_ERROR = 1000
_SET_ADDRESS = 0x8916  # SIOCSIFADDR
_SET_NETMASK = 0x891C  # SIOCSIFNETMASK
_LISTENING = "0A"  # a socket's state in /proc/net/tcp


def holder_command(bwrap: str) -> list[str]:
    """Return the command that holds a namespace. With a /dev of its own, no other process could enter that."""
    confinement = ["--unshare-user", "--unshare-net", "--dev-bind", "/", "/"]
    return [bwrap, *confinement, sys.executable, "-I", "-S", str(_SOCKET_MAKER)]


class Namespace:
    def __init__(self, channel: socket.socket) -> None:
        """Wait for the holder, whose input and output are at the other end of `channel`."""
        self._channel = channel
        self._asking = threading.Lock()
        self._added_addresses: list[str] = []
        channel.settimeout(_START_SECONDS)
        greeting = channel.recv(_LONGEST_ERROR).decode(errors="replace").strip()
        if not greeting.isdecimal():
            raise OSError(greeting)
        self._pid = int(greeting)

    def entering(self, nsenter: str) -> list[str]:
        """Return the words to put before a command so that it runs in this namespace."""
        return [nsenter, "--target", str(self._pid), "--user", "--net", "--preserve-credentials"]

    def new_socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM) -> socket.socket:
        with self._asking:
            self._channel.sendall(bytes([family, kind]))
            _, descriptors, _, _ = socket.recv_fds(self._channel, 1, 1)
        if not descriptors:
            raise OSError(errno.EAFNOSUPPORT, "the sandbox's network cannot make a socket")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    def add_address(self, address: str) -> None:
        """Give the loopback interface another machine's IPv4 address, so that we can answer in its place."""
        if address.startswith("127.") or address in self._added_addresses:
            return
        self._added_addresses.append(address)
        alias = f"lo:{len(self._added_addresses)}".encode()
        with self.new_socket() as inside:
            for request, value in ((_SET_ADDRESS, address), (_SET_NETMASK, "255.255.255.255")):
                fcntl.ioctl(
                    inside, request, struct.pack("16sHH4s16x", alias, socket.AF_INET, 0, socket.inet_aton(value))
                )

    def listening_ports(self, processes: Iterable[psutil.Process]) -> set[int]:
        """Return the ports on which these processes listen. psutil would look only in our own namespace."""
        open_files = set()
        for process in processes:
            with suppress(OSError):
                for link in Path(f"/proc/{process.pid}/fd").iterdir():
                    with suppress(OSError):
                        open_files.add(str(link.readlink()))
        ports = set()
        for row in self._tcp_table():
            _, local_address, _, state, _, _, _, _, _, inode, *_ = row.split()
            if state == _LISTENING and f"socket:[{inode}]" in open_files:
                ports.add(int(local_address.rpartition(":")[2], 16))
        return ports

    def _tcp_table(self) -> list[str]:
        rows = []
        for name in ("tcp", "tcp6"):
            with suppress(OSError):
                rows += Path(f"/proc/{self._pid}/net/{name}").read_text().splitlines()[1:]
        return rows
