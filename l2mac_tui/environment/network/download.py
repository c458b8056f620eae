"""Downloads one page for an agent, from the hosts that the user has allowed and from no other."""

import asyncio
from typing import NamedTuple

import httpx2

from l2mac_tui import limits
from l2mac_tui.config.hosts import LOOPBACK, HostAndPort, canonical
from l2mac_tui.environment.network.policy import Policy
from l2mac_tui.errors import CallError
from l2mac_tui.text import one_line

_SECONDS = 30
_DEFAULT_PORTS = {"http": 80, "https": 443}
_HEADERS = {
    "User-Agent": "l2mac-tui",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5",
    "Accept-Encoding": "gzip",
}
_MOST_REDIRECTS = 10


class HostRefused(CallError):
    def __init__(self, host: HostAndPort) -> None:
        super().__init__(f"{host} is not an allowed host. Only the user can allow it, with --allow-host {host}.")
        self.host = host


class Downloaded(NamedTuple):
    url: str  # after any redirects
    media_type: str
    charset: str | None
    data: bytes


async def download(address: str, policy: Policy) -> Downloaded:
    """Return what is at the address, or raise CallError."""
    if "://" not in address:
        address = f"https://{address}"
    try:
        async with asyncio.timeout(_SECONDS):
            return await _follow(httpx2.URL(address), policy)
    except TimeoutError:
        raise CallError(f"{one_line(address)} did not arrive within {_SECONDS} s.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
        raise CallError(f"Cannot read {one_line(address)}: {one_line(str(error)) or type(error).__name__}.") from error


async def _follow(url: httpx2.URL, policy: Policy) -> Downloaded:
    """Follow redirects one by one, so that each host is examined before anything is sent to it."""
    for _ in range(_MOST_REDIRECTS):
        host = _allowed_host(url, policy)
        # The user's proxy would take localhost for its own machine. Making a client reads all certificates.
        client = await asyncio.to_thread(
            httpx2.AsyncClient, headers=_HEADERS, timeout=_SECONDS, mounts=_without_proxy(host)
        )
        async with client, client.stream("GET", url) as response:
            if not response.next_request:
                return await _read(response)
            url = response.next_request.url
    raise CallError(f"The page redirects more than {_MOST_REDIRECTS} times.")


def _without_proxy(host: HostAndPort) -> dict[str, None]:
    if host.name == LOOPBACK:
        return {"all://": None, "http://": None, "https://": None}
    return {}


def _allowed_host(url: httpx2.URL, policy: Policy) -> HostAndPort:
    if url.scheme not in _DEFAULT_PORTS or not url.host:
        raise CallError(f"{one_line(str(url))} is not an http or https address.")
    host = HostAndPort(canonical(url.raw_host.decode()), url.port or _DEFAULT_PORTS[url.scheme])
    if not policy.trusts(host):
        raise HostRefused(host)
    return host


async def _read(response: httpx2.Response) -> Downloaded:
    if not response.is_success:
        raise CallError(f"{one_line(str(response.url))} answered with status {response.status_code}.")
    data = bytearray()
    async for chunk in response.aiter_bytes():
        data += chunk
        if len(data) > limits.PAGE_BYTES:
            raise CallError(f"The page is over the limit of {limits.PAGE_BYTES:,} bytes.")
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Downloaded(str(response.url), media_type, response.charset_encoding, bytes(data))
