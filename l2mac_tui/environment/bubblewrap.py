"""The bubblewrap command line. It starts from an empty root and adds what is needed; docs/safety.md has the claims."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from l2mac_tui.environment.mounts import check_number, crowded_folders
from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.environment.store_paths import BEHIND_STAND_INS, StorePaths
from l2mac_tui.errors import Halt
from l2mac_tui.store.worktree.ignores import looks_secret
from l2mac_tui.text import one_line

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/snap")
_SYSTEM_SECRETS = (
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private",
    "/etc/apt/auth.conf", "/etc/apt/auth.conf.d",
)  # fmt: skip
# The first three can hold an address with a login. git-lfs writes in the last even for `git status`.
_HIDDEN_IN_GIT = ("logs", "FETCH_HEAD", "hooks", "l2mac", "lfs/tmp")
_ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev")
# What a toolchain keeps beside its folder of programs. Its settings and credentials are elsewhere.
_BESIDE = {
    "bin": ("lib", "lib64", "libexec", "include", "pyvenv.cfg", "conda-meta", "conf"),
    "shims": ("bin", "libexec", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"),
}
# More that is needed beside bin, by the entry that gives it away.
_KITS = {
    "go.env": ("go.env", "VERSION", "src", "pkg/tool", "pkg/include"),
    "Cellar": ("Cellar", "opt", "share", "etc/ca-certificates", "etc/openssl@3"),  # Homebrew
    "release": ("release", "jmods"),  # a JDK
    "boot": ("boot",),  # Maven
}
_LINKED_TOOLS = (
    "python3", "node", "npm", "pnpm", "yarn", "bun", "cargo", "go", "java", "mvn", "gradle", "ruby", "poetry",
    "pipenv", "mypy", "pyright", "flake8",
)  # fmt: skip
MODULES_SCRATCH = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")  # in node_modules; tools write there as they run
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FIX = (
    "AppArmor does not let bubblewrap start, as on Ubuntu 24.04. Allow it with: sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)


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
    if not trial.returncode:
        return None
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return _APPARMOR_FIX
    return f"bubblewrap cannot start ({one_line(trial.stderr)})"


def on_a_disk_that_ignores_case(root: Path) -> str:
    return (
        f"The disk of {root} ignores letter case, so a command could get past the sandbox's guards by another "
        "spelling. Move the project to a disk that tells case apart (in WSL, your Linux home), or pass --no-sandbox."
    )


def _system() -> Iterator[str]:
    for place in map(Path, _SYSTEM):
        if place.is_symlink():
            yield from ("--symlink", str(place.readlink()), str(place))
        elif place.exists():
            yield from ("--ro-bind", str(place), str(place))


def installation_of(program: Path) -> tuple[Path, ...]:
    """The folders that a program needs to run."""
    return program.parent, *(program.parent.parent / name for name in _BESIDE["bin"])


def _toolchains() -> set[Path]:
    home = Path.home()
    folders = {Path(entry) for entry in os.get_exec_path() if entry.startswith("/")}
    folders |= {Path(found).resolve().parent for name in _LINKED_TOOLS if (found := shutil.which(name))}
    places = set(folders)
    for folder in folders:
        if folder.parent != home:
            places |= {folder.parent / name for name in _BESIDE.get(folder.name, ())}
            for marker, names in _KITS.items():
                if os.access(folder.parent / marker, os.F_OK):
                    places |= {folder.parent / name for name in names}
            if os.access(folder.parent / "pyvenv.cfg", os.F_OK):  # as pipx makes: its Python lives elsewhere
                places |= set(installation_of((folder / "python").resolve()))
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


def _mount(mounts: Iterable[Mount], files: Path) -> Iterator[str]:
    """`files` is a folder for the mounts' contents."""
    for mount in sorted(mounts, key=lambda mount: mount.target):
        if mount.content is not None:
            with tempfile.NamedTemporaryFile(dir=files, delete=False) as file:
                file.write(mount.content)
            yield from ("--ro-bind", file.name, str(mount.target))
        elif mount.source is None:
            yield from ("--tmpfs", str(mount.target))
        elif os.access(mount.source, os.F_OK):
            yield from ("--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.target))


def _needed(places: Iterable[Path], store: StorePaths) -> set[Path]:
    """Without those that would show too much, or that are shown already."""
    home = Path.home().resolve()
    needed = set()
    for place in places:
        if place.is_relative_to(store.top):
            # Nothing can be mounted on a link that the sandbox shows, and one that leads out may be an agent's.
            place = Path(os.path.realpath(place))
            if not place.is_relative_to(store.top):
                continue
        too_wide = any(whole.is_relative_to(place) for whole in (home, store.root, Path("/tmp"), Path("/run")))
        in_system = any(map(place.is_relative_to, _SYSTEM)) and not any(map(place.is_relative_to, (home, store.root)))
        if not too_wide and not in_system:
            needed.add(place)
    return {place for place in needed if needed.isdisjoint(place.parents)}


def shown_outside(store: StorePaths, resources: Resources) -> set[Path]:
    return {*map(Path, (*_SYSTEM, "/dev", "/proc")), *_needed((*_toolchains(), *resources.readable), store)}


def _lasting_tmp(scratch: Path, later: list[str]) -> list[str]:
    """What is mounted later below /tmp gets a fresh folder, so that bubblewrap follows no link left by a command."""
    scratch.mkdir(0o700, parents=True, exist_ok=True)
    line = ["--bind", str(scratch), "/tmp"]
    for name in sorted({word.split("/")[2] for word in later if word.startswith("/tmp/")}):
        if (scratch / name).is_symlink():
            (scratch / name).unlink()
        if Path("/tmp", name).is_dir():
            line += ["--tmpfs", f"/tmp/{name}"]
    return line


def _remove_links(store: StorePaths, checkout: Path, line: list[str]) -> None:
    """Bubblewrap would follow a link that a command has left on the way to a mount."""
    for target in {Path(word) for word in line if word.startswith(f"{store.root}/")}:
        place = checkout
        for name in target.relative_to(store.root).parts:
            if (place := place / name).is_symlink():
                place.unlink()


def _secrets_in_sight(store: StorePaths) -> list[Path]:
    """A checkout has none of its own, and a stand-in covers those behind it."""
    covered = {mount.target for mount in store.stand_ins}
    shared = set(store.shared)
    return [
        secret
        for secret in store.secrets
        if covered.isdisjoint(secret.parents)
        if not (store.checkout and secret.is_relative_to(store.root) and shared.isdisjoint(secret.parents))
    ]


def _pinned(store: StorePaths, guarded: Iterable[Path]) -> Iterator[str]:
    """Keep the folders above these from being moved, which would take them out from under their guard.

    The kernel does not move a folder that anything is mounted on, even where a later mount covers that. So the store
    is mounted again afterwards, and a file can still be renamed from one folder to another.
    """
    above = {folder for place in guarded for folder in place.parents}
    folders = [folder for folder in above if store.root in folder.parents and not folder.is_symlink()]
    if folders and not store.checkout:
        yield from ("--bind", str(store.root), str(store.root))
        for folder in sorted(folders, reverse=True):
            yield from ("--tmpfs", str(folder))


def _data_mounts(store: StorePaths, crowded: dict[Path, list[Path]]) -> Iterator[str]:
    """Outer mounts come first, so that none covers another."""
    read_only = {*store.read_only, *store.shared}.difference(store.shared_writable)
    options = {place: ["--ro-bind", str(place)] for place in read_only}
    options |= {place: ["--bind", str(place)] for place in store.shared_writable}
    for mount in store.stand_ins:
        assert mount.source
        mount.source.mkdir(0o700, parents=True, exist_ok=True)
        options[mount.target] = ["--bind", str(mount.source)]
        if not any(mount.target in secret.parents for secret in store.secrets):
            yield from ("--ro-bind", str(mount.target), str(BEHIND_STAND_INS / mount.target.relative_to(store.root)))
    for folder, others in crowded.items():
        is_writable = folder.is_relative_to(store.root) and read_only.isdisjoint((folder, *folder.parents))
        for entry in others:
            link = ["--symlink", str(entry.readlink())] if entry.is_symlink() else None
            options.setdefault(entry, link or ["--bind" if is_writable else "--ro-bind", str(entry)])
    options |= {folder: ["--tmpfs"] for folder in crowded}
    for place in sorted(options):
        if os.path.lexists(place):
            yield from (*options[place], str(place))


def _git_mounts(store: StorePaths, files: Path) -> Iterator[str]:
    yield from _bind("--ro-bind", [store.top / ".git", *store.git_folders])
    yield from _mount(store.git_files, files)
    folders = {folder for git in store.git_folders for folder in (git, *git.glob("worktrees/*"))}
    yield from _hide(folder / name for folder in sorted(folders) for name in _HIDDEN_IN_GIT)
    yield from _hide(entry for entry in store.git_folders[0].glob("*") if looks_secret(entry.name))
    if store.root != store.top:  # a .git that a command made would be taken for the store's own, with its settings
        yield from ("--tmpfs", str(store.root / ".git"), "--remount-ro", str(store.root / ".git"))


def command_line(
    store: StorePaths, folder: Path, resources: Resources, files: Path, *, network: bool, tmp: Path | None = None
) -> list[str]:
    """`files` is an empty folder that outlasts the process. With no `tmp`, /tmp is empty and does not."""
    home = Path.home().resolve()
    secrets = _secrets_in_sight(store)
    crowded = crowded_folders(secrets)
    hidden = [secret for secret in secrets if secret.parent not in crowded]
    guarded = [*hidden, *crowded, *store.read_only, *(mount.target for mount in store.stand_ins)]
    if store.ignores_case:
        raise Halt("checks", on_a_disk_that_ignores_case(store.root))
    check_number([*guarded, *(entry for others in crowded.values() for entry in others)])

    line = ["--tmpfs", "/var/tmp"]
    line += _hide([*([home] if home != Path("/") else []), *map(Path, _SYSTEM_SECRETS)])
    if network:
        line += ["--share-net", *_bind("--ro-bind", [Path("/etc/resolv.conf").resolve()])]
    line += [*_bind("--ro-bind", [store.top]), *_pinned(store, guarded)]
    line += ["--bind", str(store.checkout or store.root), str(store.root), *_data_mounts(store, crowded)]
    line += _hide(place / name for place in store.shared if place.name == "node_modules" for name in MODULES_SCRATCH)
    # After the store: a toolchain inside it, such as an activated .venv, is also run outside the sandbox.
    line += _bind("--ro-bind", _needed((*_toolchains(), *resources.readable), store))
    line += [*_bind("--bind", resources.writable), *_mount(resources.mounts, files), *_git_mounts(store, files)]
    shown = {mount.target for mount in resources.mounts}
    line += _hide(secret for secret in hidden if secret not in shown)
    line += (word for place in crowded for word in ("--remount-ro", str(place)))  # or a new file there would be lost
    if store.checkout:
        _remove_links(store, store.checkout, line)
    temporary = _lasting_tmp(tmp, line) if tmp else ["--tmpfs", "/tmp"]
    return [_program(), *_ISOLATION, *_system(), *temporary, *line, "--chdir", str(folder), "--"]
