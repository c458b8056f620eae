"""The bubblewrap command line. It starts from an empty root and adds what is needed; docs/safety.md has the claims."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from l2mac_tui.text import one_line

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/snap")
_SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev")
# What a toolchain keeps beside its folder of programs. Its settings and credentials are elsewhere.
_BESIDE = {
    "bin": ("lib", "lib64", "libexec", "include", "pyvenv.cfg", "conda-meta", "conf"),
    "shims": ("bin", "libexec", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"),
}
_IN_GO_ROOT = ("go.env", "VERSION", "src", "pkg/tool", "pkg/include")
_LINKED_TOOLS = ("python3", "node", "npm", "cargo", "go", "java", "ruby")


@dataclass(frozen=True)
class StorePaths:
    """The store, as a sandbox must know it."""

    root: Path
    top: Path
    git_folders: tuple[Path, ...]
    secrets: tuple[Path, ...]


@cache
def _program() -> str:
    found = shutil.which("bwrap")
    return str(Path(found).absolute()) if found else ""


@cache
def why_unavailable() -> str | None:
    if not _program():
        return "bubblewrap is not installed (Linux only: apt install bubblewrap)"
    try:
        command = [_program(), *_ISOLATION, *_system(), "/bin/sh", "-c", ":"]
        trial = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=20, env={}, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap cannot start ({error})"
    return f"bubblewrap cannot start ({one_line(trial.stderr)})" if trial.returncode else None


def _system() -> Iterator[str]:
    for place in map(Path, _SYSTEM):
        if place.is_symlink():
            yield from ("--symlink", str(place.readlink()), str(place))
        elif place.exists():
            yield from ("--ro-bind", str(place), str(place))


def _toolchains() -> set[Path]:
    home = Path.home()
    folders = {Path(entry) for entry in os.get_exec_path() if entry.startswith("/")}
    folders |= {Path(found).resolve().parent for name in _LINKED_TOOLS if (found := shutil.which(name))}
    places = set(folders)
    for folder in folders:
        if folder.parent != home:
            places |= {folder.parent / name for name in _BESIDE.get(folder.name, ())}
            places |= {folder.parent / name for name in _IN_GO_ROOT if (folder.parent / "go.env").exists()}
    rustup = Path(os.environ.get("RUSTUP_HOME") or home / ".rustup")
    return places | {rustup / "toolchains", rustup / "settings.toml"}


def _bind(option: str, places: Iterable[Path]) -> Iterator[str]:
    for place in sorted(set(places)):
        if os.access(place, os.F_OK):
            yield from (option, str(place), str(place))


def _hide(places: Iterable[Path]) -> Iterator[str]:
    for place in places:
        if not place.is_symlink() and os.access(place, os.F_OK):
            yield from ("--tmpfs", str(place)) if place.is_dir() else ("--ro-bind", os.devnull, str(place))


def command_line(site: StorePaths, readable: Iterable[Path], writable: Iterable[Path], *, network: bool) -> list[str]:
    home = Path.home().resolve()

    def is_needed(place: Path) -> bool:
        too_wide = any(whole.is_relative_to(place) for whole in (home, site.root, Path("/tmp"), Path("/run")))
        in_system = any(map(place.is_relative_to, _SYSTEM)) and not any(map(place.is_relative_to, (home, site.root)))
        return not too_wide and not in_system

    tools = {place for place in (*_toolchains(), *readable) if is_needed(place)}
    tools = {place for place in tools if tools.isdisjoint(place.parents)}
    journals = [path for folder in site.git_folders for path in (folder / "l2mac", *folder.glob("worktrees/*/l2mac"))]
    # In a subfolder, a .git that a command made would be taken for the store's own, with its settings.
    guard = (
        [] if site.root == site.top else ["--tmpfs", str(site.root / ".git"), "--remount-ro", str(site.root / ".git")]
    )
    return [
        _program(), *_ISOLATION, *(["--share-net"] if network else []), *_system(),
        "--tmpfs", "/tmp", "--tmpfs", "/var/tmp", *_hide([home] if home != Path("/") else []),
        *_hide(map(Path, _SYSTEM_SECRETS)),
        *_bind("--ro-bind", [Path("/etc/resolv.conf").resolve()] if network else []),
        *_bind("--ro-bind", [site.top]), *_bind("--bind", [site.root]),
        # After the store: a toolchain inside it, such as an activated .venv, is also run outside the sandbox.
        *_bind("--ro-bind", tools), *_bind("--bind", writable),
        *_bind("--ro-bind", [site.top / ".git", *site.git_folders]), *guard,
        *_hide({*journals}), *_hide(site.secrets),
        "--chdir", str(site.root), "--",
    ]  # fmt: skip
