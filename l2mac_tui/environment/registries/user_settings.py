"""Gives a process the user's settings for package registries: whole, but with placeholders for logins."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from platformdirs.unix import Unix

from l2mac_tui.environment.registries.logins import Logins, Origin, has_login, origins_in, without_comments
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
_HOME_FILES = (
    ".netrc", ".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".gradle/gradle.properties", ".pip/pip.conf",
)  # fmt: skip
_CONFIG_FILES = ("uv/uv.toml", "pypoetry/config.toml", "pypoetry/auth.toml", "pnpm/rc", "pip/pip.conf", "go/env")
# Every process can read these.
_SYSTEM_FILES = (
    "/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc", "/usr/etc/npmrc",
    "/usr/local/etc/npmrc", "/etc/maven/settings.xml", "/etc/environment", "/etc/gitconfig",
)  # fmt: skip
_TOOLCHAIN_FILES = ("pip.conf", "settings.xml")  # in a virtual environment, and in Maven's conf


def config_home() -> Path:
    return Unix().user_config_path  # these tools use ~/.config on macOS too


def maven_settings() -> Path:
    return Path.home() / ".m2/settings.xml"


def text_of(file: Path) -> str:
    """Return the file's text, or "" if it cannot be read."""
    try:
        return decoded(file.read_bytes())
    except OSError:
        return ""


def users_variables(*, with_logins: bool) -> dict[str, str]:
    """Return the user's environment variables that are about registries, proxies and certificates."""
    variables = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name.upper())}
    if not with_logins:
        return {name: value for name, value in variables.items() if not has_login(f"{name}={value}")}
    certificate_file = variables.get("SSL_CERT_FILE") or variables.get("PIP_CERT")
    if certificate_file:
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):  # each tool has its own name for it
            variables.setdefault(name, certificate_file)
    return variables


def users_registries() -> set[Origin]:
    """Return the addresses in the user's own settings for package managers."""
    files = [Path.home() / name for name in _HOME_FILES]
    files += [config_home() / name for name in _CONFIG_FILES]
    files += [Path(file) for file in _SYSTEM_FILES]
    files += [maven_settings(), Path(os.environ.get("PIP_CONFIG_FILE", os.devnull))]
    texts = [without_comments(text_of(file)) for file in files]
    texts += users_variables(with_logins=True).values()
    return origins_in("\n".join(texts))


def _masked_mount(file: Path, target: Path, logins: Logins) -> Mount:
    text = logins.mask_netrc(file) if file.name == ".netrc" else logins.mask_settings(text_of(file), file.name)
    return Mount(target, content=text.encode())


def system_files(shown: Iterable[Path], logins: Logins) -> list[Mount]:
    """Return masked copies of the settings that hold a login, from the system's folders and the `shown` ones."""
    files = [Path(file) for file in _SYSTEM_FILES]
    for folder in shown:
        files += [folder / name for name in _TOOLCHAIN_FILES]
    texts = {file: text_of(file) for file in files if not file.is_symlink()}
    for file, text in texts.items():
        if str(file) in _SYSTEM_FILES:
            logins.trust(text)
    return [_masked_mount(file, file, logins) for file, text in texts.items() if has_login(text)]


def users_files(home: Path, secrets: Iterable[Path], logins: Logins) -> list[Mount]:
    """Return masked copies of the user's settings, for a process whose home folder is `home`.

    `secrets` are the store's hidden files. An .npmrc among them is copied too, but its addresses are not trusted.
    """
    targets = {}
    for name in _HOME_FILES:
        targets[Path.home() / name] = home / name
    for name in _CONFIG_FILES:
        targets[config_home() / name] = home / ".config" / name
    # This one keeps its own path. In `home`, the empty file that a mount leaves behind would stop Maven's offline runs.
    targets[maven_settings()] = maven_settings()
    for file in targets:
        logins.trust(text_of(file))

    for secret in secrets:
        if secret.name == ".npmrc" and not secret.is_symlink():
            targets[secret] = secret
    return [_masked_mount(file, target, logins) for file, target in targets.items() if os.access(file, os.R_OK)]


def redact_logins() -> None:
    """Have the user's logins cut out of all output. A process with no sandbox can read every one of them."""
    logins = Logins()
    # Masking a login also marks it as a secret, which is all that is wanted here.
    users_files(Path.home(), (), logins)
    logins.mask_variables(users_variables(with_logins=True))
