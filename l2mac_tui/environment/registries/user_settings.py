"""The user's settings for package registries, as a process gets them: whole, but with placeholders for logins."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs.unix import Unix

from l2mac_tui.environment.registries.logins import Logins, has_login
from l2mac_tui.environment.resources import Mount
from l2mac_tui.text import decoded

CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT")
# A process that has the network gets all of these. With only some, it would ask a public registry for private names.
_VARIABLES = re.compile(
    r"(HTTPS?|NO)_PROXY|PIP_((EXTRA_)?INDEX_URL|FIND_LINKS|NO_INDEX|TRUSTED_HOST)|NPM_CONFIG_(@.+:)?REGISTRY"
    r"|UV_(INDEX|DEFAULT_INDEX|EXTRA_INDEX_URL|FIND_LINKS|NO_INDEX|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST)"
    r"|(UV_INDEX|POETRY_HTTP_BASIC|POETRY_REPOSITORIES|YARN_NPM)_.+|NPM_TOKEN|NODE_AUTH_TOKEN"
    r"|GO(PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|INSECURE)|" + "|".join(CERTIFICATES)
)
_AT_HOME = (".netrc", ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".gradle/gradle.properties", ".pip/pip.conf")
_IN_CONFIG = ("uv/uv.toml", "pypoetry/config.toml", "pypoetry/auth.toml", "pnpm/rc", "pip/pip.conf", "go/env")
# Every process can read these.
_OF_THE_SYSTEM = (
    "/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc", "/usr/etc/npmrc",
    "/usr/local/etc/npmrc", "/etc/maven/settings.xml", "/etc/environment", "/etc/gitconfig",
)  # fmt: skip
_BESIDE_PROGRAMS = ("pip.conf", "settings.xml")  # in a virtual environment, and in Maven's conf


def config_home() -> Path:
    return Unix().user_config_path  # these tools use ~/.config on macOS too


def maven_settings() -> Path:
    return Path.home() / ".m2/settings.xml"


def text_of(file: Path) -> str:
    with suppress(OSError):
        return decoded(file.read_bytes())
    return ""


def users_variables(*, with_logins: bool) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name.upper())}
    if not with_logins:
        return {name: value for name, value in variables.items() if not has_login(f"{name}={value}")}
    if authority := variables.get("SSL_CERT_FILE") or variables.get("PIP_CERT"):  # each tool has its own name for it
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
            variables.setdefault(name, authority)
    return variables


def _masked(file: Path, target: Path, logins: Logins) -> Mount:
    text = logins.mask_netrc(file) if file.name == ".netrc" else logins.mask_settings(text_of(file), file.name)
    return Mount(target, content=text.encode())


def system_files(shown: Iterable[Path], logins: Logins) -> list[Mount]:
    """Return what to show in place of the settings with logins that stand in the system's or the `shown` folders."""
    files = [*map(Path, _OF_THE_SYSTEM), *(folder / name for folder in shown for name in _BESIDE_PROGRAMS)]
    texts = {file: text_of(file) for file in files if not file.is_symlink()}
    for file, text in texts.items():
        if str(file) in _OF_THE_SYSTEM:
            logins.trust(text)
    return [_masked(file, file, logins) for file, text in texts.items() if has_login(text)]


def users_files(home: Path, secrets: Iterable[Path], logins: Logins) -> list[Mount]:
    """Return the user's settings, for a process whose home folder is `home`. `secrets` are the store's hidden files."""
    targets = {Path.home() / name: home / name for name in _AT_HOME}
    targets |= {config_home() / name: home / ".config" / name for name in _IN_CONFIG}
    # Not in that home, where the empty file that a mount leaves behind would stop Maven's offline runs.
    targets[maven_settings()] = maven_settings()
    for file in targets:
        logins.trust(text_of(file))
    targets |= {secret: secret for secret in secrets if secret.name == ".npmrc" and not secret.is_symlink()}
    return [_masked(file, target, logins) for file, target in targets.items() if os.access(file, os.R_OK)]


def redact_logins() -> None:
    """For a process with no sandbox, which can read them all."""
    logins = Logins()
    users_files(Path.home(), (), logins)
    logins.mask_variables(users_variables(with_logins=True))
