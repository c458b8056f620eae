"""Lets the shims of mise and asdf find their tools in the sandbox, which has another home folder."""

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from l2mac_tui.environment.registries.user_settings import config_home, text_of
from l2mac_tui.environment.resources import NO_RESOURCES, Mount, Resources

_CHOSEN_VERSION = re.compile(r"(ASDF|MISE)_\w+_VERSION")
_MISE_FILES = ("mise.toml", ".mise.toml")
_ABOUT_VERSIONS = ("tools", "alias", "tool_alias", "settings")  # its other tables hold variables, often secret ones


def resources(home: Path, top: Path) -> Resources:
    """`home` is the sandbox's home folder, and `top` that of the repository."""
    shims = [Path(folder) for folder in os.get_exec_path() if Path(folder).name == "shims"]
    managers = [folder.parent for folder in shims if (folder.parent / "installs").is_dir()]
    if not managers:
        return NO_RESOURCES
    variables = {name: value for name, value in os.environ.items() if _CHOSEN_VERSION.fullmatch(name)}
    mounts = [Mount(home / name, Path.home() / name) for name in (".tool-versions", ".asdfrc")]
    readable = [folder / ".tool-versions" for folder in top.parents]
    for data in managers:
        mise = next((shim.resolve() for shim in (data / "shims").iterdir() if shim.is_symlink()), None)
        if not mise:
            variables["ASDF_DATA_DIR"] = str(data)
            continue
        # It runs in the sandbox, so there is nothing in a project's settings to distrust.
        variables |= {"MISE_DATA_DIR": str(data), "MISE_TRUSTED_CONFIG_PATHS": "/", "MISE_OFFLINE": "1"}
        readable.append(mise)
        mounts += _mise_settings(home, top)
    return Resources(variables=variables, readable=tuple(readable), mounts=tuple(mounts))


def _mise_settings(home: Path, top: Path) -> list[Mount]:
    own = Path(os.environ.get("MISE_CONFIG_DIR") or config_home() / "mise", "config.toml")
    targets = {Path(os.environ.get("MISE_GLOBAL_CONFIG_FILE") or own): home / ".config/mise/config.toml"}
    targets |= {folder / name: folder / name for folder in top.parents for name in _MISE_FILES}
    return [Mount(target, content=text) for file, target in targets.items() if (text := _versions_in(file))]


def _versions_in(file: Path) -> bytes:
    import tomlkit  # it would delay the first frame

    with suppress(tomllib.TOMLDecodeError):  # then mise would not work outside the sandbox either
        settings = tomllib.loads(text_of(file))
        return tomlkit.dumps({name: settings[name] for name in _ABOUT_VERSIONS if name in settings}).encode()
    return b""
