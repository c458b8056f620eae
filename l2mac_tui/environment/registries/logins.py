"""Puts placeholders in the place of the user's registry logins, and knows where each real one may be sent."""

import base64
import binascii
import html
import netrc
import re
import secrets
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from l2mac_tui.config.credentials import SHORTEST_SECRET, is_token, keep_secret, logins_in_addresses

_ADDRESS = re.compile(r"(?:\b(https?):|(?<![\w:/]))//(?:[^/\s\"'<>]*@)?([\w.-]+|\[[0-9a-f:]+\])(?::(\d{1,5}))?", re.I)
_ADDRESS_WITH_LOGIN = re.compile(r"\b(https?://)([^/\s\"'<>]+)@([^/\s\"'<>,|]+)", re.IGNORECASE)
_SECRET_WORD = r"(?:pass(?:word|wd|phrase)?|pwd|token|secret|key|auth|authident)"
_VALUE = r"""(?:"(?P<double>[^"\n]*)"|'(?P<single>[^'\n]*)'|(?P<bare>[^\s"'].*?)(?=[ \t\r]*$))"""
_SETTING = re.compile(rf"""(?P<name>{_SECRET_WORD})["']?(?:[ \t]*[=:][ \t]*|[ \t]+(?=")){_VALUE}""", re.I | re.M)
_PUBLISHING_TOKENS = re.compile(r"^\[pypi-token\][^\[]*", re.MULTILINE)  # Poetry's; no install needs them
_XML_SETTING = re.compile(
    rf"(<(?:[\w.-]*{_SECRET_WORD}|value)>)\s*(?:<!\[CDATA\[(.*?)\]\]>|([^<]+?))\s*(?=</)", re.IGNORECASE
)
_COMMENT = re.compile(r"^[ \t]*[#;].*$|<!--(?s:.*?)-->", re.MULTILINE)
_SECRET_VARIABLE = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
_VARIABLE = r"\$\{[^}]*\}|\$[A-Z][A-Z_]*"  # it gets a placeholder of its own
_NO_SECRET = re.compile(rf"|(?i:true|false)|{_VARIABLE}")
_ONLY_VARIABLES = re.compile(rf"([^:]*:)?({_VARIABLE})")
_STAND_IN = "registry login"
_NPM_HOST = re.compile(r"\s*(//[^/\s]+)")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, address: str) -> "Origin":
        parts = urlsplit(address)
        return cls(parts.scheme, parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80))


# Where npm's and Yarn's logins go when the settings name no registry.
_DEFAULT_ORIGINS = (Origin("https", "registry.npmjs.org", 443), Origin("https", "registry.yarnpkg.com", 443))


class _Login(NamedTuple):
    value: str
    host: str | None  # none: it is for any registry that the user's settings name
    port: int | None = None


def origins_in(text: str) -> set[Origin]:
    """An address with no scheme, as npm has it, is taken for https."""
    origins = set()
    for scheme, host, port in _ADDRESS.findall(text):
        with suppress(ValueError):
            origins.add(Origin.of(f"{scheme or 'https'}://{host}:{port}"))
    return origins


class Logins:
    """For one process."""

    def __init__(self, trusted: Iterable[str] = ()) -> None:
        """`trusted` are texts that no agent wrote. Only the addresses in such texts can be sent a login."""
        self._origins = set(_DEFAULT_ORIGINS)
        self._by_placeholder: dict[str, _Login] = {}
        for text in trusted:
            self.trust(text)

    def __len__(self) -> int:
        return len(self._by_placeholder)

    def trust(self, text: str) -> None:
        self._origins |= origins_in(text)

    def _placeholder(self, value: str, host: str | None = None, port: int | None = None, *, redact: bool = True) -> str:
        if redact or is_token(value):
            _redact(value)
        placeholder = f"l2mac{secrets.token_hex(16)}"
        self._by_placeholder[placeholder] = _Login(value, host, port)
        return placeholder

    def _mask_address(self, found: re.Match[str]) -> str:
        scheme, login, host = found.groups()
        try:
            origin = Origin.of(scheme + host)
        except ValueError:
            return scheme + host
        if _ONLY_VARIABLES.fullmatch(login):
            return found[0]
        keep_secret(dict.fromkeys(logins_in_addresses(found[0]), _STAND_IN))
        if ":" in login:
            user, _, password = login.partition(":")
            parts = [self._placeholder(unquote(user), origin.host, origin.port, redact=not password)]
            parts.append(self._placeholder(unquote(password), origin.host, origin.port))
        else:
            parts = [self._placeholder(unquote(login), origin.host, origin.port, redact=False)]
        self._origins.add(origin)
        return f"{scheme}{':'.join(parts)}@{host}"

    def _mask_setting(self, found: re.Match[str]) -> str:
        group = next(name for name in ("double", "single", "bare") if found[name] is not None)
        value = found[group]
        if _NO_SECRET.fullmatch(value):
            return found[0]
        line = found.string[found.string.rfind("\n", 0, found.start()) + 1 : found.start()]
        scope = _NPM_HOST.match(line)
        origin = next(iter(origins_in(scope[1])), None) if scope else None
        host = origin.host if origin else None
        if origin:
            self._origins.add(origin)
        if found["name"] == "password" and (line == "_" or line.endswith("/:_")):
            _redact(value)
            placeholder = _encoded(self._placeholder(_decoded(value), host))  # npm keeps this one in base64
        else:
            placeholder = self._placeholder(value, host)
        start, end = (position - found.start() for position in found.span(group))
        return found[0][:start] + placeholder + found[0][end:]

    def _mask_element(self, found: re.Match[str]) -> str:
        value = found[2] or html.unescape(found[3] or "")
        _redact(found[3] or "")
        return found[0] if _NO_SECRET.fullmatch(value) else found[1] + self._placeholder(value)

    def mask_settings(self, text: str, name: str) -> str:
        """Return a package manager's settings without logins. Comments go too, since old logins are left in them."""
        text = _PUBLISHING_TOKENS.sub("", _COMMENT.sub("", text))
        if name.endswith(".xml"):
            text = _XML_SETTING.sub(self._mask_element, text)
        else:
            text = _SETTING.sub(self._mask_setting, text)
        return _ADDRESS_WITH_LOGIN.sub(self._mask_address, text)

    def mask_netrc(self, file: Path) -> str:
        try:
            machines = netrc.netrc(file).hosts
        except (OSError, ValueError, netrc.NetrcParseError):
            return ""
        lines = []
        for machine, (user, _, password) in sorted(machines.items(), key=lambda item: item[0] == "default"):
            host = None if machine == "default" else machine.lower().partition(":")[0]
            if host:
                self._origins.add(Origin("https", host, 443))
            login = f"login {self._placeholder(user, host, redact=False)} password {self._placeholder(password, host)}"
            lines.append(f"machine {machine} {login}\n" if host else f"default {login}\n")
        return "".join(lines)

    def mask_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        return {
            name: self._placeholder(value)
            if value and _SECRET_VARIABLE.search(name)
            else _ADDRESS_WITH_LOGIN.sub(self._mask_address, value)
            for name, value in variables.items()
        }

    def _for(self, origin: Origin) -> dict[str, str]:
        if origin not in self._origins:
            return {}
        return {
            placeholder: login.value
            for placeholder, login in self._by_placeholder.items()
            if login.host in (None, origin.host) and login.port in (None, origin.port)
        }

    def are_for(self, origin: Origin) -> bool:
        return bool(self._for(origin))

    def unmask(self, header: str, origin: Origin) -> str:
        """Return a request's header with the real logins, of those that may be sent there."""
        logins = self._for(origin)

        def swapped(text: str) -> str:
            for placeholder, value in logins.items():
                text = text.replace(placeholder, value)
            return text

        kind, _, credentials = header.partition(" ")
        if kind.lower() == "basic" and (plain := _decoded(credentials)) != swapped(plain):
            return f"{kind} {_encoded(swapped(plain))}"
        if kind.lower() == "basic" and ":" in swapped(credentials):  # Yarn takes `user:password`, encoded or not
            return f"{kind} {_encoded(swapped(credentials))}"
        return swapped(header)


def _redact(value: str) -> None:
    if len(value) >= SHORTEST_SECRET and not _NO_SECRET.fullmatch(value):
        keep_secret({value: _STAND_IN})


def has_login(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_SETTING, _XML_SETTING, _ADDRESS_WITH_LOGIN))


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _decoded(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="surrogateescape")
    except (binascii.Error, ValueError):
        return ""
