"""A repository's git settings as a process may see them: what git needs to read the repository, and no login."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from l2mac_tui.config.credentials import LOGIN_IN_ADDRESS, keep_secret, logins_in_addresses
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.worktree import disk

_NEEDED = re.compile(
    r"core\.(?!sshcommand|askpass|gitproxy|editor|pager|fsmonitor)\w+|(extensions|index)\.\w+|user\.(name|email)"
    r"|remote\..+\.(url|fetch|promisor|partialclonefilter)|branch\..+\.(remote|merge)|submodule\.(.+\.)?(url|active)"
    r"|filter\..+\.(clean|smudge|process|required)|lfs\.(repositoryformatversion|storage)"
)
_MAY_HOLD_A_LOGIN = re.compile(rb"://[^/\s]*[@?]|extraheader|helper|pass|token|secret", re.IGNORECASE)
_HEADER_VALUE = re.compile(r"\S{12,}$")


class _Replacement(NamedTuple):
    stamp: disk.Stamp  # of the real file
    data: bytes | None  # none: the real file may be shown


class GitSettings:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._replacements: dict[Path, _Replacement] = {}

    def without_logins(self, other_git_folders: Iterable[Path]) -> dict[Path, bytes]:
        """Return what to show instead of each settings file. From now on the logins are redacted too."""
        common_dir = self._repository.common_dir
        own_files = [*common_dir.glob("*config*"), *common_dir.glob("worktrees/*/config.worktree")]
        git_folders = [*other_git_folders, *_submodule_git_folders(common_dir / "modules")]
        other_files = [folder / "config" for folder in git_folders]
        _redact_logins(self._repository.config.items())
        replacements = {}
        for file in own_files + other_files:
            data = self._replacement_for(file, always=file in own_files)
            if data is not None:
                replacements[file] = data
        return replacements

    def _replacement_for(self, file: Path, *, always: bool) -> bytes | None:
        """Return None for a file that seems to hold no login, unless it is `always` replaced.

        Each replacement takes a git call and a mount, and a repository may have hundreds of submodules.
        """
        stamp = disk.stamp(str(file))
        if not stamp or file.is_symlink() or not file.is_file() or file.suffix == ".lock":
            return None
        cached = self._replacements.get(file)
        if cached and cached.stamp == stamp:
            return cached.data
        data = None
        if always or _MAY_HOLD_A_LOGIN.search(disk.bytes_at(file.parent, file.name)):
            data = self._needed_settings(file)
        self._replacements[file] = _Replacement(stamp, data)
        return data

    def _needed_settings(self, file: Path) -> bytes:
        settings = self._read_settings(file)
        _redact_logins(settings)
        text = ""
        for key, value in settings:
            if _NEEDED.fullmatch(key) and not LOGIN_IN_ADDRESS.search(key):
                text += _format_setting(key, _without_login(value))
        return os.fsencode(text)

    def _read_settings(self, file: Path) -> list[tuple[str, str]]:
        listing = self._repository.git("config", "--file", str(file), "--list", "-z", ok=(0, 128))
        settings = []
        for item in split_paths(listing):
            key, has_value, value = item.partition("\n")
            if not has_value:
                value = "true"
            settings.append((key, value))
        return settings


def _without_login(value: str) -> str:
    """Remove an address's login, and its query, which may hold a token."""
    if "://" not in value:
        return value
    address = LOGIN_IN_ADDRESS.sub("://", value)
    return address.partition("?")[0]


def _format_setting(key: str, value: str) -> str:
    full_section, _, name = key.rpartition(".")
    section, has_subsection, subsection = full_section.partition(".")
    if has_subsection:
        section = f"{section} {_quoted(subsection)}"
    return f"[{section}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def _redact_logins(settings: Iterable[tuple[str, str]]) -> None:
    """Register the logins as secrets, since a command with no sandbox reads the real settings."""
    for key, value in settings:
        logins = logins_in_addresses(f"{key} {value}")
        if key.endswith(".extraheader"):
            logins += _HEADER_VALUE.findall(value)
        keep_secret(dict.fromkeys(logins, "git login"))


def _submodule_git_folders(folder: Path) -> Iterator[Path]:
    """Yield the git folders of submodules, whose names may have slashes."""
    if (folder / "HEAD").is_file():
        yield folder
        yield from _submodule_git_folders(folder / "modules")
        return
    with suppress(OSError):
        for subfolder in folder.iterdir():
            yield from _submodule_git_folders(subfolder)
