"""Says which hosts a process may reach."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from l2mac_tui.config.hosts import LOOPBACK, WEB_PORTS, HostAndPort, is_address, parse_host

# What a process may reach besides the hosts that the user has named: nothing, package indexes, or any public host.
Reach = Literal["named", "indexes", "public"]
# The public package indexes, and the hosts from which their packages and build tools are commonly downloaded.
_INDEXES = (
    "pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com",
    "nodejs.org", "npm.jsr.io", "crates.io", "*.crates.io", "static.rust-lang.org", "proxy.golang.org",
    "sum.golang.org", "storage.googleapis.com", "repo.maven.apache.org", "repo1.maven.org", "*.gradle.org",
    "dl.google.com", "maven.google.com", "repo.clojars.org", "rubygems.org", "index.rubygems.org", "packagist.org",
    "repo.packagist.org", "*.nuget.org", "*.hex.pm", "pub.dev", "hackage.haskell.org", "*.metacpan.org",
    "www.cpan.org", "*.r-project.org", "luarocks.org", "conda.anaconda.org", "github.com",
    "api.github.com", "codeload.github.com", "*.githubusercontent.com",
)  # fmt: skip


def hosts_in(texts: Iterable[str]) -> frozenset[HostAndPort]:
    hosts: set[HostAndPort] = set()
    for text in texts:
        hosts.update(parse_host(text))
    return frozenset(hosts)


def public_indexes() -> frozenset[HostAndPort]:
    return hosts_in(_INDEXES)


def is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(parsed, ipaddress.IPv6Address) and parsed.ipv4_mapped:
        return parsed.ipv4_mapped.is_global
    return parsed.is_global


@dataclass(frozen=True)
class MissedHosts:
    """Each host is written as --allow-host takes it."""

    refused: list[str] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)  # they are allowed, but this machine cannot reach them


@dataclass(frozen=True)
class Policy:
    trusted: frozenset[HostAndPort] = frozenset()  # these may have any address
    if_public: frozenset[HostAndPort] = frozenset()  # the project names these, so they must not lead to a private one
    any_public: bool = False

    def ports_of(self, name: str) -> set[int]:
        """Return the ports of a host that may be tried."""
        ports = {host.port for host in self.trusted if host.covers(name)}
        if name == LOOPBACK or (is_address(name) and not is_public(name)):
            return ports
        ports.update(host.port for host in self.if_public if host.covers(name))
        if self.any_public:
            ports.update(WEB_PORTS)
        return ports

    def trusts(self, host: HostAndPort) -> bool:
        return any(trusted.covers(host.name) and trusted.port == host.port for trusted in self.trusted)

    def allows(self, host: HostAndPort) -> bool:
        return host.port in self.ports_of(host.name)
