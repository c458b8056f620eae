"""Finds where the user's pip would look for packages, and tells uv to look there too, and nowhere else."""

import os
import posixpath
import shlex
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import platformdirs

from l2mac_tui.environment.registries.user_settings import config_home, text_of
from l2mac_tui.environment.resources import Resources
from l2mac_tui.evaluator.projects.manifests import ini, items, string, table
from l2mac_tui.evaluator.projects.python.interpreters import UsersEnvironment
from l2mac_tui.evaluator.tree import Tree, upward

_ADDRESS_KEYS = ("index-url", "extra-index-url", "find-links")
_PIP_KEYS = (*_ADDRESS_KEYS, "no-index", "trusted-host", "cert")
_INDEX_OPTIONS = ("-i", "--index", "--extra-index", "-f", "--find", "--no-index")

_Table = dict[str, object]


@dataclass(frozen=True)
class Indexes:
    resources: Resources
    no_index: bool
    merged: bool  # there are several indexes, and pip would take a version from any of them


def indexes_for(
    tree: Tree, folder: str, options: list[str], environment: UsersEnvironment | None, *, locked: bool
) -> Indexes:
    """Return the indexes for the project in a folder.

    `options` are those in its requirements files, and the user's `environment` may have a pip.conf of its own.
    With `locked`, pip's extra indexes and links are left out, since a lock file must not learn of them.
    """
    users_pip_files = _users_pip_files()
    pip_files = list(users_pip_files)
    if environment:
        pip_files.append(text_of(environment.folder / "pip.conf"))
    pip_files += reversed(_texts_upward(tree, folder, "pip.conf"))
    users_pip = _pip_settings(users_pip_files)
    pip = _pip_settings(pip_files)

    pyprojects = _texts_upward(tree, folder, "pyproject.toml")
    users_uv = _tables([text_of(Path("/etc/uv/uv.toml")), text_of(config_home() / "uv/uv.toml")])
    uv = users_uv + _tables(_texts_upward(tree, folder, "uv.toml")) + _tables(pyprojects, "tool", "uv")

    variables = {}
    if not _has_default_index(uv, options):
        variables["UV_INDEX_URL"] = pip.get("index-url", "")
    if not locked:
        variables["UV_EXTRA_INDEX_URL"] = " ".join([*_pdm_sources(pyprojects), *pip.get("extra-index-url", "").split()])
        variables["UV_FIND_LINKS"] = ",".join(pip.get("find-links", "").split())
    variables["UV_INSECURE_HOST"] = " ".join(pip.get("trusted-host", "").split())
    variables["SSL_CERT_FILE"] = users_pip.get("cert", "")
    variables["REQUESTS_CA_BUNDLE"] = users_pip.get("cert", "")
    variables = {name: value for name, value in variables.items() if value and name not in os.environ}

    # Only the user's own settings can open a folder to the sandbox: an agent can write the project's.
    readable = _local_folders(_users_addresses(users_pip, users_uv))
    return Indexes(
        Resources(variables=variables, readable=readable),
        no_index=pip.get("no-index", "").lower() in ("1", "true", "yes", "on"),
        merged=bool(pip.get("extra-index-url")) or any(option.startswith("--extra-index-url") for option in options),
    )


def option_words(options: list[str]) -> list[str]:
    """Turn the lines of a requirements file that choose indexes into arguments for a command line."""
    words = []
    for line in options:
        if line.startswith(_INDEX_OPTIONS):
            words += shlex.split(line.replace("'", "%27").replace('"', "%22"))
    return words


def _texts_upward(tree: Tree, folder: str, name: str) -> list[str]:
    """Return the text of the file with this name in the folder, then in each folder above it."""
    return [tree.text(posixpath.join(above, name)) for above in upward(folder)]


def _users_pip_files() -> list[str]:
    """Return the texts of the user's pip.conf files, in the order in which pip reads them."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    files = [
        Path("/etc/xdg/pip/pip.conf"),
        Path("/etc/pip.conf"),
        Path.home() / ".pip/pip.conf",
        config_home() / "pip/pip.conf",
        platformdirs.user_data_path("pip") / "pip.conf",
    ]
    if named:
        files.append(Path(named))
    return [text_of(file) for file in files]


def _pip_settings(texts: Iterable[str]) -> dict[str, str]:
    """Merge pip.conf files. A later file wins, and environment variables win over all files."""
    settings = {}
    for sections in map(ini, texts):
        for section in ("global", "install"):
            for key, value in sections.get(section, {}).items():
                settings[key.replace("_", "-")] = value
    for key in _PIP_KEYS:
        variable = "PIP_" + key.upper().replace("-", "_")
        if variable in os.environ:
            settings[key] = os.environ[variable]
    return settings


def _tables(texts: Iterable[str], *keys: str) -> list[_Table]:
    """Return the table that the keys lead to in each TOML text, and its subtable `pip`."""
    tables = []
    for text in texts:
        with suppress(tomllib.TOMLDecodeError):  # uv says what is wrong with it
            settings = table(tomllib.loads(text), *keys)
            tables += [settings, table(settings, "pip")]
    return tables


def _has_default_index(uv_tables: list[_Table], options: list[str]) -> bool:
    """Tell whether uv has been given a default index already, which pip's must not replace."""
    if "UV_DEFAULT_INDEX" in os.environ or "UV_INDEX_URL" in os.environ:
        return True
    for settings in uv_tables:
        if "index-url" in settings or any(table(index).get("default") for index in items(settings, "index")):
            return True
    return any(option.startswith(("-i", "--index-url")) for option in options)


def _pdm_sources(pyprojects: list[str]) -> list[str]:
    urls = []
    for settings in _tables(pyprojects, "tool", "pdm"):
        urls += [string(source, "url") for source in items(settings, "source")]
    return urls


def _users_addresses(pip: dict[str, str], uv_tables: list[_Table]) -> list[str]:
    """Return the indexes and links in the user's own settings and environment variables."""
    addresses: list[object] = []
    for key in _ADDRESS_KEYS:
        addresses += pip.get(key, "").split()
    for name, value in os.environ.items():
        if name.startswith("UV_") and ("INDEX" in name or "LINKS" in name):
            addresses += value.replace(",", " ").split()
    for settings in uv_tables:
        addresses += [settings.get("index-url"), *items(settings, "extra-index-url"), *items(settings, "find-links")]
        addresses += [table(index).get("url") for index in items(settings, "index")]
    return [address for address in addresses if isinstance(address, str)]


def _local_folders(addresses: list[str]) -> tuple[Path, ...]:
    folders = []
    for address in addresses:
        url = urlsplit(address)
        if url.scheme in ("", "file") and url.path.startswith("/"):
            folders.append(Path(unquote(url.path)))
    return tuple(folders)
