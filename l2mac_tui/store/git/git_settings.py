"""A repository's git settings as a process may see them: what git needs to read the repository, and no login."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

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


class GitSettings:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._known: dict[Path, tuple[disk.Stamp, bytes | None]] = {}

    def without_logins(self, other_git_folders: Iterable[Path]) -> dict[Path, bytes]:
        """Return what to show in place of each file. From now on the logins are redacted too."""
        common = self._repository.common_dir
        own = [*common.glob("*config*"), *common.glob("worktrees/*/config.worktree")]
        others = [folder / "config" for folder in (*other_git_folders, *_modules_in(common / "modules"))]
        _redact_logins(self._repository.config.items())
        shown = {file: self._shown_for(file, always=file in own) for file in (*own, *others)}
        return {file: text for file, text in shown.items() if text is not None}

    def _shown_for(self, file: Path, *, always: bool) -> bytes | None:
        """Each takes a git call and a mount, and a repository may have hundreds of submodules."""
        stamp = disk.stamp(str(file))
        if not stamp or file.is_symlink() or not file.is_file() or file.suffix == ".lock":
            return None
        if file not in self._known or self._known[file][0] != stamp:
            is_due = always or _MAY_HOLD_A_LOGIN.search(disk.bytes_at(file.parent, file.name))
            self._known[file] = stamp, self._rewritten(file) if is_due else None
        return self._known[file][1]

    def _rewritten(self, file: Path) -> bytes:
        listing = self._repository.git("config", "--file", str(file), "--list", "-z", ok=(0, 128))
        items = [item.partition("\n") for item in split_paths(listing)]
        settings = [(key, value if has_value else "true") for key, has_value, value in items]
        _redact_logins(settings)
        lines = []
        for key, value in settings:
            if _NEEDED.fullmatch(key) and not LOGIN_IN_ADDRESS.search(key):
                section, _, name = key.rpartition(".")
                kind, has_title, title = section.partition(".")
                shown = LOGIN_IN_ADDRESS.sub("://", value).partition("?")[0] if "://" in value else value
                lines.append(f"[{kind} {_quoted(title)}]" if has_title else f"[{kind}]")
                lines.append(f"\t{name} = {_quoted(shown)}")
        return os.fsencode("".join(f"{line}\n" for line in lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _redact_logins(settings: Iterable[tuple[str, str]]) -> None:
    """Without a sandbox, a command reads the real settings."""
    for key, value in settings:
        logins = logins_in_addresses(f"{key} {value}")
        logins += _HEADER_VALUE.findall(value) if key.endswith(".extraheader") else []
        keep_secret(dict.fromkeys(logins, "git login"))


def _modules_in(folder: Path) -> Iterator[Path]:
    """Yield the git folders of submodules, whose names may have slashes."""
    if (folder / "HEAD").is_file():
        yield folder
        yield from _modules_in(folder / "modules")
        return
    with suppress(OSError):
        for inner in folder.iterdir():
            yield from _modules_in(inner)
