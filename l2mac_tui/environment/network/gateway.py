"""The way out of a sandbox's network, which works for any program and needs no proxy variable.

We are that network's name server. An allowed host gets a loopback address there, on which we listen and pass the bytes
on. Any other name does not exist, and is noted for the agent and the user.
"""

import asyncio
import importlib
import ipaddress
import re
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from l2mac_tui.config.hosts import HIGHEST_PORT, LOOPBACK, HostAndPort, is_address
from l2mac_tui.environment.network.forwarding import LOOPBACK_ADDRESSES, Forward, listen
from l2mac_tui.environment.network.namespace import Namespace
from l2mac_tui.environment.network.policy import MissedHosts, Policy

if TYPE_CHECKING:
    from l2mac_tui.environment.network.outside import Outside

NAME_SERVER = "127.0.0.1"
_DNS_PORT = 53
_HTTPS_PORT = 443
_LONGEST_QUERY = 4096
_FIRST_STAND_IN = ipaddress.IPv4Address("127.64.0.1")
_MOST_NAMES = 200  # that are served, and that are noted as refused
_HOST_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9_][a-z0-9_-]*(\.[a-z0-9_-]+)+")


class Gateway:
    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._policy = Policy()
        self._proxies: Mapping[str, str] = {}
        self._service_names: Collection[str] = ()
        self._stand_ins: dict[str, str] = {}  # the address inside, by the host's name
        self._forwards: dict[HostAndPort, list[Forward]] = {}
        self._missed = MissedHosts()
        self._queries = namespace.new_socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._queries.bind((NAME_SERVER, _DNS_PORT))
        self._queries.setblocking(False)
        self._answering = asyncio.create_task(self._answer_queries())

    def allow(self, policy: Policy, proxies: Mapping[str, str], service_names: Collection[str]) -> None:
        """Replace what may be reached. Connections to a host that is no longer allowed are cut."""
        self._policy = policy
        self._proxies = proxies
        self._service_names = [name.lower() for name in service_names]
        for host in list(self._forwards):
            if not policy.allows(host):
                self._close_forwards(host)
        # No name server is asked about an address, so we must listen there from the start.
        hosts = set(policy.trusted)
        if not policy.any_public:  # a private one of these is refused, but an install that tries it is then told why
            hosts |= policy.if_public
        for host in hosts:
            if host.name == LOOPBACK:
                self._forward(host, LOOPBACK_ADDRESSES)
            elif is_address(host.name):
                with suppress(OSError):  # no interface can have it, so it stays out of reach
                    self._namespace.add_address(host.name)
                self._forward(host, [host.name])

    @property
    def outside(self) -> "Outside":
        from l2mac_tui.environment.network.outside import Outside  # it is slow to load, and most commands need none

        return Outside(self._policy, self._proxies, self._note_refusal)

    def take_missed_hosts(self) -> MissedHosts:
        """Return the hosts that processes have failed to reach since the last call."""
        missed = self._missed
        self._missed = MissedHosts()
        return missed

    def _note_refusal(self, host: HostAndPort) -> None:
        _note(host, self._missed.refused)

    def _forward(self, host: HostAndPort, addresses: Collection[str]) -> None:
        if self._forwards.get(host):
            return
        self._forwards[host] = []
        for address in addresses:
            with suppress(OSError):  # a process inside has that port, or there is no IPv6
                listener = listen(self._namespace.new_socket, address, host.port)
                self._forwards[host].append(Forward(listener, partial(self._connect, host)))

    def _connect(self, host: HostAndPort) -> socket.socket:
        try:
            return self.outside.tunnel(host.name, host.port)
        except OSError:
            if str(host) not in self._missed.refused:
                _note(host, self._missed.unreachable)
            raise

    def _close_forwards(self, host: HostAndPort) -> None:
        for forward in self._forwards.pop(host):
            forward.close()

    def _address_of(self, name: str) -> str | None:
        if name in self._service_names or name == LOOPBACK or name.endswith(f".{LOOPBACK}"):
            return "127.0.0.1"
        ports = self._policy.ports_of(name)
        if not ports:
            self._note_refusal(HostAndPort(name, _HTTPS_PORT))
            return None
        if name not in self._stand_ins:
            if len(self._stand_ins) >= _MOST_NAMES:
                return None
            self._stand_ins[name] = str(_FIRST_STAND_IN + len(self._stand_ins))
        for port in ports:
            self._forward(HostAndPort(name, port), [self._stand_ins[name]])
        return self._stand_ins[name]

    async def _answer_queries(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            with suppress(OSError):
                query, client = await loop.sock_recvfrom(self._queries, _LONGEST_QUERY)
                names = await asyncio.to_thread(importlib.import_module, f"{__package__}.names")  # it is slow to load
                answer = names.answer(query, self._address_of)
                if answer:
                    self._queries.sendto(answer, client)

    async def close(self) -> None:
        for host in list(self._forwards):
            self._close_forwards(host)
        self._answering.cancel()
        try:
            await asyncio.wait([self._answering])
        finally:
            self._queries.close()


def _note(host: HostAndPort, noted: list[str]) -> None:
    """Add a host to a list, unless its name is one that the user could not allow."""
    is_a_host = host.name == LOOPBACK or _HOST_NAME.fullmatch(host.name)
    if is_a_host and 0 < host.port <= HIGHEST_PORT and str(host) not in noted and len(noted) < _MOST_NAMES:
        noted.append(str(host))
