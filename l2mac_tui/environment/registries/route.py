"""Finds the proxies and certificates by which the user's own package managers reach a registry."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.request import getproxies_environment

from l2mac_tui.environment.registries.logins import origins_in
from l2mac_tui.environment.registries.user_settings import CERTIFICATES, text_of

_NPM_SETTING = re.compile(r"^\s*(cafile|https-proxy|proxy|strict-ssl)\s*=\s*\"?([^\"\s]+)", re.MULTILINE)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----", re.ASCII)


class Route(NamedTuple):
    authorities: str  # the certificates to trust, as PEM
    unverified: set[str]  # hosts whose certificates the user's settings do not check


def _npm_settings() -> dict[str, str]:
    return dict(_NPM_SETTING.findall(text_of(Path.home() / ".npmrc")))


def users_proxies() -> dict[str, str]:
    """Return the user's proxies by scheme. The key "no" has the hosts that need none."""
    npm_settings = _npm_settings()
    http_proxy = npm_settings.get("proxy", "")
    proxies = {"http": http_proxy, "https": npm_settings.get("https-proxy") or http_proxy}
    return proxies | getproxies_environment()


def route_of(variables: Mapping[str, str]) -> Route:
    """Return the route for a process that has these environment variables."""
    npm_settings = _npm_settings()
    files = [variables.get(name) for name in CERTIFICATES]
    files.append(npm_settings.get("cafile"))
    files.append(ssl.get_default_verify_paths().cafile)

    unverified: set[str] = set()
    for name in ("UV_INSECURE_HOST", "PIP_TRUSTED_HOST"):
        unverified.update(variables.get(name, "").split())
    if npm_settings.get("strict-ssl") == "false":
        unverified.update(origin.host for origin in origins_in(text_of(Path.home() / ".npmrc")))
    return Route(_certificates_in(files), unverified)


def _certificates_in(files: list[str | None]) -> str:
    """Return the certificates that these files hold, each once."""
    texts = [text_of(Path(file).expanduser()) for file in dict.fromkeys(files) if file]
    certificates = _CERTIFICATE.findall("\n".join(texts))
    return "".join(f"{certificate}\n" for certificate in dict.fromkeys(certificates))
