"""Replaces the user's registry logins with placeholders, and knows where each real one may be sent."""

import base64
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
_VARIABLE = r"\$\{[^}]*\}|\$[A-Z][A-Z_]*"  # a variable gets a placeholder of its own
_NO_SECRET = re.compile(rf"|(?i:true|false)|{_VARIABLE}")
_ONLY_VARIABLES = re.compile(rf"([^:]*:)?({_VARIABLE})")
_REDACTED_AS = "registry login"
_NPM_HOST = re.compile(r"\s*(//[^/\s]+)")
_HTTP_PORT = 80
_HTTPS_PORT = 443


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, address: str) -> "Origin":
        parts = urlsplit(address)
        default_port = _HTTPS_PORT if parts.scheme == "https" else _HTTP_PORT
        return cls(parts.scheme, parts.hostname or "", parts.port or default_port)


# Where npm's and Yarn's logins go when the settings name no registry.
_DEFAULT_ORIGINS = (Origin.of("https://registry.npmjs.org"), Origin.of("https://registry.yarnpkg.com"))


class _Login(NamedTuple):
    value: str
    host: str | None  # None if it is for any registry that the user's settings name
    port: int | None = None

    def is_for(self, origin: Origin) -> bool:
        return self.host in (None, origin.host) and self.port in (None, origin.port)


def origins_in(text: str) -> set[Origin]:
    """Return the origins of the addresses in a text. An address with no scheme, as npm writes it, counts as https."""
    origins = set()
    for scheme, host, port in _ADDRESS.findall(text):
        with suppress(ValueError):
            origins.add(Origin.of(f"{scheme or 'https'}://{host}:{port}"))
    return origins


def without_comments(settings: str) -> str:
    return _COMMENT.sub("", settings)


def has_login(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_SETTING, _XML_SETTING, _ADDRESS_WITH_LOGIN))


class Logins:
    """Holds the real logins behind the placeholders that one process is given."""

    def __init__(self, trusted: Iterable[str] = ()) -> None:
        """`trusted` are texts that no agent wrote. Only the addresses in such texts can be sent a login."""
        self._trusted_origins = set(_DEFAULT_ORIGINS)
        self._by_placeholder: dict[str, _Login] = {}
        for text in trusted:
            self.trust(text)

    def __len__(self) -> int:
        return len(self._by_placeholder)

    @property
    def origins(self) -> list[Origin]:
        """Return the registries that some login may be sent to."""
        return [origin for origin in self._trusted_origins if self.are_for(origin)]

    def trust(self, text: str) -> None:
        """Allow logins to be sent to the addresses in this text."""
        self._trusted_origins |= origins_in(text)

    def mask_settings(self, text: str, name: str) -> str:
        """Return a package manager's settings without logins. Comments go too, since old logins are left in them."""
        text = without_comments(text)
        text = _PUBLISHING_TOKENS.sub("", text)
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
        for machine in sorted(machines, key=lambda name: name == "default"):  # the default entry must come last
            user, _, password = machines[machine]
            host = None
            if machine != "default":
                host = machine.lower().partition(":")[0]
            masked_user = self._placeholder(user, host, redact=False)
            masked_password = self._placeholder(password, host)
            login = f"login {masked_user} password {masked_password}"
            if host:
                self._trusted_origins.add(Origin("https", host, _HTTPS_PORT))
                lines.append(f"machine {machine} {login}\n")
            else:
                lines.append(f"default {login}\n")
        return "".join(lines)

    def mask_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        masked = {}
        for name, value in variables.items():
            if value and _SECRET_VARIABLE.search(name):
                masked[name] = self._placeholder(value)
            else:
                masked[name] = _ADDRESS_WITH_LOGIN.sub(self._mask_address, value)
        return masked

    def are_for(self, origin: Origin) -> bool:
        """Tell whether any of the logins may be sent there."""
        return bool(self._values_for(origin))

    def unmask(self, header: str, origin: Origin) -> str:
        """Return a request's header with the real logins put back, but only those that may be sent to `origin`."""
        values = self._values_for(origin)
        kind, _, credentials = header.partition(" ")
        if kind.lower() == "basic":
            plain = _from_base64(credentials)
            filled_in = _fill_in(plain, values)
            if filled_in != plain:
                return f"{kind} {_to_base64(filled_in)}"
            filled_in = _fill_in(credentials, values)
            if ":" in filled_in:  # Yarn takes `user:password`, encoded or not
                return f"{kind} {_to_base64(filled_in)}"
        return _fill_in(header, values)

    def _values_for(self, origin: Origin) -> dict[str, str]:
        """Return the real values that may be sent there, by their placeholders."""
        if origin not in self._trusted_origins:
            return {}
        return {placeholder: login.value for placeholder, login in self._by_placeholder.items() if login.is_for(origin)}

    def _placeholder(self, value: str, host: str | None = None, port: int | None = None, *, redact: bool = True) -> str:
        """Return a new placeholder for the value. Without `redact`, only a token is also cut out of output."""
        if redact or is_token(value):
            _redact(value)
        placeholder = f"l2mac{secrets.token_hex(16)}"
        self._by_placeholder[placeholder] = _Login(value, host, port)
        return placeholder

    def _mask_address(self, match: re.Match[str]) -> str:
        address = match[0]
        scheme, login, host = match.groups()
        try:
            origin = Origin.of(scheme + host)
        except ValueError:
            return scheme + host
        if _ONLY_VARIABLES.fullmatch(login):
            return address
        keep_secret(dict.fromkeys(logins_in_addresses(address), _REDACTED_AS))
        self._trusted_origins.add(origin)

        user, colon, password = login.partition(":")
        user_is_secret = bool(colon) and not password  # as in https://token:@host
        masked = self._placeholder(unquote(user), origin.host, origin.port, redact=user_is_secret)
        if colon:
            masked += ":" + self._placeholder(unquote(password), origin.host, origin.port)
        return f"{scheme}{masked}@{host}"

    def _mask_setting(self, match: re.Match[str]) -> str:
        value_group = _value_group(match)
        value = match[value_group]
        if _NO_SECRET.fullmatch(value):
            return match[0]

        text = match.string
        line_start = text.rfind("\n", 0, match.start()) + 1
        before_name = text[line_start : match.start()]
        host = None
        origin = _npm_origin(before_name)
        if origin:
            self._trusted_origins.add(origin)
            host = origin.host

        is_npm_password = match["name"] == "password" and (before_name == "_" or before_name.endswith("/:_"))
        if is_npm_password:  # npm keeps this one in base64
            _redact(value)
            placeholder = _to_base64(self._placeholder(_from_base64(value), host))
        else:
            placeholder = self._placeholder(value, host)
        value_start, value_end = match.span(value_group)
        return text[match.start() : value_start] + placeholder + text[value_end : match.end()]

    def _mask_element(self, match: re.Match[str]) -> str:
        opening_tag, cdata, escaped_text = match.groups("")
        value = cdata or html.unescape(escaped_text)
        _redact(escaped_text)
        if _NO_SECRET.fullmatch(value):
            return match[0]
        return opening_tag + self._placeholder(value)


def _value_group(setting: re.Match[str]) -> str:
    """Return the name of the group that holds a setting's value, which depends on its quotes."""
    if setting["double"] is not None:
        return "double"
    if setting["single"] is not None:
        return "single"
    return "bare"


def _npm_origin(line: str) -> Origin | None:
    """Return the registry that a line such as `//host/:_authToken=...` is for."""
    match = _NPM_HOST.match(line)
    if not match:
        return None
    origins = origins_in(match[1])
    if not origins:
        return None
    return origins.pop()


def _fill_in(text: str, values: Mapping[str, str]) -> str:
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return text


def _redact(value: str) -> None:
    """Have the value cut out of all output."""
    if len(value) >= SHORTEST_SECRET and not _NO_SECRET.fullmatch(value):
        keep_secret({value: _REDACTED_AS})


def _to_base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="surrogateescape")).decode()


def _from_base64(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="surrogateescape")
    except ValueError:
        return ""
