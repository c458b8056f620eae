"""The proxies and certificates by which the user's own package managers reach a registry."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.request import getproxies_environment

from l2mac_tui.environment.registries.logins import origins_in
from l2mac_tui.environment.registries.user_settings import CERTIFICATES, text_of

_NPM_SETTING = re.compile(r"^\s*(cafile|https-proxy|proxy|strict-ssl)\s*=\s*\"?([^\"\s]+)", re.MULTILINE)


class Route(NamedTuple):
    proxies: dict[str, str]  # by scheme, and under "no" the hosts that need none
    authorities: str  # certificates
    unverified: set[str]  # hosts whose certificates the user's settings do not check


def route_of(variables: Mapping[str, str]) -> Route:
    """`variables` are those of the process."""
    npmrc = text_of(Path.home() / ".npmrc")
    npm = dict(_NPM_SETTING.findall(npmrc))
    proxies = {"http": npm.get("proxy", ""), "https": npm.get("https-proxy") or npm.get("proxy", "")}
    files = [variables.get(name) for name in CERTIFICATES] + [npm.get("cafile"), ssl.get_default_verify_paths().cafile]
    texts = "\n".join(text_of(Path(file).expanduser()) for file in dict.fromkeys(files) if file)
    certificates = re.findall(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----", texts, re.ASCII)
    unverified = set(f"{variables.get('UV_INSECURE_HOST', '')} {variables.get('PIP_TRUSTED_HOST', '')}".split())
    if npm.get("strict-ssl") == "false":
        unverified |= {origin.host for origin in origins_in(npmrc)}
    return Route(
        proxies | getproxies_environment(), "".join(f"{each}\n" for each in dict.fromkeys(certificates)), unverified
    )
