"""Lets the shims of mise and asdf find their tools in the sandbox, which has another home folder."""

import os
import re
import tomllib
from pathlib import Path

from l2mac_tui.environment.registries.user_settings import config_home, text_of
from l2mac_tui.environment.resources import NO_RESOURCES, Mount, Resources

_CHOSEN_VERSION = re.compile(r"(ASDF|MISE)_\w+_VERSION")
_MISE_FILES = ("mise.toml", ".mise.toml")
_VERSION_TABLES = ("tools", "alias", "tool_alias", "settings")  # mise's other tables hold variables, often secret ones


def resources(home: Path, top: Path) -> Resources:
    """Return what the shims need. `home` is the sandbox's home folder, and `top` the repository's top folder."""
    data_folders = _data_folders()
    if not data_folders:
        return NO_RESOURCES
    variables = {name: value for name, value in os.environ.items() if _CHOSEN_VERSION.fullmatch(name)}
    mounts = [Mount(home / name, Path.home() / name) for name in (".tool-versions", ".asdfrc")]
    readable = [folder / ".tool-versions" for folder in top.parents]
    for data_folder in data_folders:
        mise = _mise_program(data_folder)
        if not mise:
            variables["ASDF_DATA_DIR"] = str(data_folder)
            continue
        variables["MISE_DATA_DIR"] = str(data_folder)
        variables["MISE_TRUSTED_CONFIG_PATHS"] = "/"  # in the sandbox, a project's settings can do no harm
        variables["MISE_OFFLINE"] = "1"
        readable.append(mise)
        mounts += _mise_settings(home, top)
    return Resources(variables=variables, readable=tuple(readable), mounts=tuple(mounts))


def _data_folders() -> list[Path]:
    """Return the data folder of each version manager whose shims are on the PATH."""
    folders = []
    for folder in map(Path, os.get_exec_path()):
        if folder.name == "shims" and (folder.parent / "installs").is_dir():
            folders.append(folder.parent)
    return folders


def _mise_program(data_folder: Path) -> Path | None:
    """Return the program that mise's shims link to. Return None for asdf, whose shims are scripts."""
    for shim in (data_folder / "shims").iterdir():
        if shim.is_symlink():
            return shim.resolve()
    return None


def _mise_settings(home: Path, top: Path) -> list[Mount]:
    """Return mise's global settings and those above the repository, with only the tables about versions."""
    config_folder = Path(os.environ.get("MISE_CONFIG_DIR") or config_home() / "mise")
    global_file = Path(os.environ.get("MISE_GLOBAL_CONFIG_FILE") or config_folder / "config.toml")
    targets = {global_file: home / ".config/mise/config.toml"}
    for folder in top.parents:
        for name in _MISE_FILES:
            targets[folder / name] = folder / name
    mounts = []
    for file, target in targets.items():
        content = _version_tables_of(file)
        if content:
            mounts.append(Mount(target, content=content))
    return mounts


def _version_tables_of(file: Path) -> bytes:
    import tomlkit  # at the top of the file, it would delay the first frame

    try:
        settings = tomllib.loads(text_of(file))
    except tomllib.TOMLDecodeError:
        return b""  # mise would not work outside the sandbox either
    tables = {name: settings[name] for name in _VERSION_TABLES if name in settings}
    return tomlkit.dumps(tables).encode()
