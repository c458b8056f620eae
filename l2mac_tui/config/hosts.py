"""Reads a host as --allow-host takes it: a name or an IPv4 address, with or without a port."""

import ipaddress
import re
from typing import Annotated, NamedTuple

from l2mac_tui.config.rules import rule

LOOPBACK = "localhost"
HIGHEST_PORT = 65535
WEB_PORTS = (80, 443)
_HOST = re.compile(r"(?P<name>(?:\*\.)?[a-z0-9_][a-z0-9_.-]{0,252}|\[::1\])(?::(?P<port>[0-9]{1,5}))?")


class HostAndPort(NamedTuple):
    name: str  # "*.example.com" stands for every name under that one
    port: int

    def covers(self, name: str) -> bool:
        if self.name.startswith("*."):
            return name.endswith(self.name[1:])
        return name == self.name

    def __str__(self) -> str:
        if self.port in WEB_PORTS and self.name != LOOPBACK:
            return self.name
        return f"{self.name}:{self.port}"


def canonical(name: str) -> str:
    """Return one spelling for all that mean the same host."""
    name = name.lower().strip("[]").removesuffix(".")
    if name in ("127.0.0.1", "::1"):
        return LOOPBACK
    return name


def is_address(name: str) -> bool:
    try:
        ipaddress.IPv4Address(name)
    except ValueError:
        return False
    return True


def parse_host(text: str) -> list[HostAndPort]:
    """Return what the text allows. With no port, that is the two of the web. Raise ValueError for a wrong text."""
    found = _HOST.fullmatch(text.strip().lower())
    if not found:
        raise ValueError("give HOST or HOST:PORT, such as api.example.com or localhost:5432, with no scheme or path")
    name = canonical(found["name"])
    if not found["port"]:
        if name == LOOPBACK:
            raise ValueError("name one port of this machine, as in localhost:5432")
        return [HostAndPort(name, port) for port in WEB_PORTS]
    port = int(found["port"])
    if not 0 < port <= HIGHEST_PORT:
        raise ValueError(f"a port is from 1 to {HIGHEST_PORT}")
    return [HostAndPort(name, port)]


def _checked(text: str) -> str:
    parse_host(text)
    return text.strip().lower()


HostText = Annotated[str, rule(_checked)]
