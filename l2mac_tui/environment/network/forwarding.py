"""Passes TCP connections from a port in one network to a port in another."""

import asyncio
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

NewSocket = Callable[[int], socket.socket]  # takes an address family
LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
_CHUNK_BYTES = 1 << 18
_BACKLOG = 256  # package managers open dozens of connections at once
_CONNECT_SECONDS = 5


def _family_of(address: str) -> int:
    if ":" in address:
        return socket.AF_INET6
    return socket.AF_INET


def listen(new_socket: NewSocket, address: str, port: int) -> socket.socket:
    listener = new_socket(_family_of(address))
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(_BACKLOG)
    except OSError:
        listener.close()
        raise
    return listener


def connect_to_loopback(new_socket: NewSocket, port: int) -> socket.socket:
    """Connect to a port of a network's own. A server that listens on "localhost" may have chosen either address."""
    for address in LOOPBACK_ADDRESSES:
        with suppress(OSError), new_socket(_family_of(address)) as connection:
            connection.settimeout(_CONNECT_SECONDS)
            connection.connect((address, port))
            # A socket can meet itself, where the port is among those that the kernel hands out.
            if connection.getsockname() != connection.getpeername():
                return connection.dup()
    raise ConnectionRefusedError(f"nothing answers on port {port}")


def copy_both_ways(one: socket.socket, other: socket.socket) -> None:
    """Copy bytes between two connections until both directions have ended."""
    for connection in (one, other):
        connection.settimeout(None)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    backwards = threading.Thread(target=_copy, args=(other, one), daemon=True)
    backwards.start()
    _copy(one, other)
    backwards.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(_CHUNK_BYTES):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        _cut(source, target)


def _cut(*connections: socket.socket) -> None:
    """End connections in a way that wakes the threads which wait on them."""
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


class Forward:
    """Joins each connection that a listener accepts to a new one from `connect`, which runs in a thread."""

    def __init__(self, listener: socket.socket, connect: Callable[[], socket.socket]) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._connect = connect
        self._connections: set[socket.socket] = set()
        self._loop = asyncio.get_running_loop()
        listener.setblocking(False)
        self._loop.add_reader(listener, self._accept)

    def _accept(self) -> None:
        with suppress(OSError):
            client, _ = self._listener.accept()
            self._connections.add(client)
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), self._connect() as server:
            self._connections.add(server)
            copy_both_ways(client, server)
            self._connections.discard(server)
        self._connections.discard(client)

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        _cut(*self._connections.copy())
