"""Connects to a host outside the sandbox, if the policy allows that, through the user's proxy if they have one."""

import base64
import http.client
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from l2mac_tui.config.hosts import LOOPBACK, HostAndPort, canonical
from l2mac_tui.environment.network.policy import Policy, is_public
from l2mac_tui.environment.registries.logins import Origin

_TIMEOUT_SECONDS = 300


class Upstream(NamedTuple):
    """The user's own proxy."""

    origin: Origin
    login_headers: dict[str, str]


@dataclass(frozen=True)
class Outside:
    """Its methods block, and raise PermissionError for a host that is not allowed."""

    policy: Policy
    proxies: Mapping[str, str]  # by scheme; the key "no" has the hosts that need no proxy
    on_refusal: Callable[[HostAndPort], None]

    def upstream_for(self, origin: Origin) -> Upstream | None:
        """Return the user's own proxy, if the way to `origin` leads through one."""
        address = self.proxies.get(origin.scheme)
        if not address or canonical(origin.host) == LOOPBACK:
            return None
        if proxy_bypass_environment(f"{origin.host}:{origin.port}", self.proxies):
            return None
        if "://" not in address:
            address = f"http://{address}"
        parts = urlsplit(address)
        headers = {}
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        return Upstream(Origin.of(parts.geturl()), headers)

    def tunnel(self, name: str, port: int) -> socket.socket:
        """Return a connection that carries any bytes to the host."""
        with closing(self.connection_to(Origin("https", name, port))) as connection:
            tunnel: socket.socket = connection.sock.dup()
            return tunnel

    def connection_to(self, origin: Origin, tls: ssl.SSLContext | None = None) -> http.client.HTTPConnection:
        host = HostAndPort(canonical(origin.host), origin.port)
        must_be_public = not self.policy.trusts(host)
        if not self.policy.allows(host) or (must_be_public and _has_private_address(host)):
            raise self._refuse(host)

        upstream = self.upstream_for(origin)
        next_hop = upstream.origin if upstream else origin
        connection: http.client.HTTPConnection
        if tls:
            connection = http.client.HTTPSConnection(
                next_hop.host, next_hop.port, timeout=_TIMEOUT_SECONDS, context=tls
            )
        else:
            connection = http.client.HTTPConnection(next_hop.host, next_hop.port, timeout=_TIMEOUT_SECONDS)
        if upstream and origin.scheme == "https":
            connection.set_tunnel(origin.host, origin.port, upstream.login_headers)
        connection.auto_open = False  # a second connection would not be examined
        connection.connect()

        # A name server can give another answer the second time.
        if must_be_public and not upstream and not is_public(connection.sock.getpeername()[0]):
            connection.close()
            raise self._refuse(host)
        return connection

    def _refuse(self, host: HostAndPort) -> PermissionError:
        self.on_refusal(host)
        return PermissionError(f"it is not allowed; --allow-host {host} allows it")


def _has_private_address(host: HostAndPort) -> bool:
    with suppress(socket.gaierror, UnicodeError):  # behind a proxy, only the proxy may know the name
        answers = socket.getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
        return not all(is_public(str(address[0])) for *_, address in answers)
    return False
