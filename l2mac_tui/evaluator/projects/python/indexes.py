"""Where the user's pip would look for packages, said so that uv looks there too, and nowhere else."""

import os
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
from l2mac_tui.evaluator.tree import Tree, upward

_KEYS = ("index-url", "extra-index-url", "find-links", "no-index", "trusted-host", "cert")


@dataclass(frozen=True)
class Indexes:
    resources: Resources
    no_index: bool
    merged: bool  # there are several, and pip would take a version from any of them


def _pip_settings(texts: Iterable[str]) -> dict[str, str]:
    """Later files win, and the variables over them."""
    settings: dict[str, str] = {}
    for sections in map(ini, texts):
        for section in ("global", "install"):
            settings |= {key.replace("_", "-"): value for key, value in sections.get(section, {}).items()}
    return settings | {
        key: os.environ[name] for key in _KEYS if (name := f"PIP_{key.upper().replace('-', '_')}") in os.environ
    }


def _users_pip_files() -> list[str]:
    if (named := os.environ.get("PIP_CONFIG_FILE", "")) == os.devnull:
        return []
    files = [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf"]
    files += [config_home() / "pip/pip.conf", platformdirs.user_data_path("pip") / "pip.conf"]
    return [text_of(file) for file in (*files, *([Path(named)] if named else []))]


def _tables(texts: Iterable[str], *keys: str) -> list[dict[str, object]]:
    tables = []
    for text in texts:
        with suppress(tomllib.TOMLDecodeError):  # uv says what is wrong with it
            settings = table(tomllib.loads(text), *keys)
            tables += [settings, table(settings, "pip")]
    return tables


def _local(addresses: Iterable[object]) -> tuple[Path, ...]:
    parts = (urlsplit(address) for address in addresses if isinstance(address, str))
    return tuple(
        Path(unquote(part.path)) for part in parts if part.scheme in ("", "file") and part.path.startswith("/")
    )


def indexes_for(tree: Tree, folder: str, options: list[str], environment_file: Path | None, *, locked: bool) -> Indexes:
    """`options` are those in its requirements files. A lock file must not learn of pip's extra places."""
    above = [f"{place}/" if place else "" for place in upward(folder)]
    users_pip = _users_pip_files()
    own = _pip_settings(users_pip)
    projects_pip = [tree.text(f"{place}pip.conf") for place in reversed(above)]
    pip = _pip_settings([*users_pip, *([text_of(environment_file)] if environment_file else []), *projects_pip])
    users_uv = _tables(map(text_of, (Path("/etc/uv/uv.toml"), config_home() / "uv/uv.toml")))
    uv = users_uv + _tables(tree.text(f"{place}uv.toml") for place in above)
    uv += _tables((tree.text(f"{place}pyproject.toml") for place in above), "tool", "uv")

    has_default = any("index-url" in each or any(table(i).get("default") for i in items(each, "index")) for each in uv)
    has_default |= any(option.startswith(("-i", "--index-url")) for option in options)
    has_default |= bool(os.environ.keys() & {"UV_DEFAULT_INDEX", "UV_INDEX_URL"})
    pdm_tables = _tables((tree.text(f"{place}pyproject.toml") for place in above), "tool", "pdm")
    pdm = [string(source, "url") for each in pdm_tables for source in items(each, "source")]
    variables = {
        "UV_INDEX_URL": "" if has_default else pip.get("index-url", ""),
        "UV_EXTRA_INDEX_URL": "" if locked else " ".join([*pdm, *pip.get("extra-index-url", "").split()]),
        "UV_FIND_LINKS": "" if locked else ",".join(pip.get("find-links", "").split()),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), own.get("cert", "")),
    }
    # Only the user's own settings can open a folder to the sandbox: an agent can write the project's.
    addresses: list[object] = [word for key in _KEYS[:3] for word in own.get(key, "").split()]
    addresses += [
        word
        for name in os.environ
        if name.startswith("UV_") and ("INDEX" in name or "LINKS" in name)
        for word in os.environ[name].replace(",", " ").split()
    ]
    for each in users_uv:
        addresses += [each.get("index-url"), *items(each, "extra-index-url"), *items(each, "find-links")]
        addresses += [table(index).get("url") for index in items(each, "index")]
    given = {name: value for name, value in variables.items() if value and name not in os.environ}
    return Indexes(
        Resources(variables=given, readable=_local(addresses)),
        no_index=pip.get("no-index", "").lower() in ("1", "true", "yes", "on"),
        merged=bool(pip.get("extra-index-url")) or any(option.startswith("--extra-index-url") for option in options),
    )


def option_words(options: list[str]) -> list[str]:
    """The lines of a requirements file that choose indexes, as arguments."""
    chosen = (
        line for line in options if line.startswith(("-i", "--index", "--extra-index", "-f", "--find", "--no-index"))
    )
    return [word for line in chosen for word in shlex.split(line.replace("'", "%27").replace('"', "%22"))]
