"""Finds what the sandbox must show of the user's compilers, interpreters and package managers.

Nothing here is cached. A link can change at any time, and an old answer could then mount what must stay hidden.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from l2mac_tui.environment.store_paths import StorePaths

# The sandbox always shows these.
SYSTEM_FOLDERS = tuple(
    map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/nix/store", "/snap"))
)
# What a toolchain keeps beside its folder of programs. Its settings and credentials are elsewhere.
_SIBLINGS = {
    "bin": ("lib", "lib64", "libexec", "include", "pyvenv.cfg", "conda-meta", "conf"),
    "shims": ("bin", "libexec", "versions", "version", "installs", "plugins", "pyenv.d", "rbenv.d"),
}
# Some toolchains need more. Each key is an entry beside bin by which such a toolchain is recognised.
_SIBLINGS_BY_MARKER = {
    "go.env": ("go.env", "VERSION", "src", "pkg/tool", "pkg/include"),
    "Cellar": ("Cellar", "opt", "share", "etc/ca-certificates", "etc/openssl@3"),  # Homebrew
    "release": ("release", "jmods"),  # a JDK
    "boot": ("boot",),  # Maven
}
# On the PATH, these are often only links to where they are installed.
_LINKED_TOOLS = (
    "python3", "node", "npm", "pnpm", "yarn", "bun", "cargo", "go", "java", "mvn", "gradle", "ruby", "poetry",
    "pipenv", "mypy", "pyright", "flake8",
)  # fmt: skip


def installation_of(program: Path) -> tuple[Path, ...]:
    """Return the folders that a program needs to run."""
    prefix = program.parent.parent
    siblings = [prefix / name for name in _SIBLINGS["bin"]]
    return program.parent, *siblings


def paths_to_mount(store: StorePaths, readable: Iterable[Path]) -> set[Path]:
    """Return the toolchains and the `readable` paths, without any that would show too much or are shown already."""
    home = Path.home().resolve()
    too_wide: set[Path] = set()
    for folder in (home, store.root, Path("/tmp"), Path("/run")):
        too_wide.update((folder, *folder.parents))

    repository = _prefixes([store.top])
    system = _prefixes(SYSTEM_FOLDERS)
    home_and_store = _prefixes([home, store.root])

    needed = set()
    for path in {*_toolchain_paths(), *readable}:
        if _is_within(path, repository):
            # Nothing can be mounted on a link that the sandbox shows, and one that leads out may be an agent's.
            path = Path(os.path.realpath(path))
            if not _is_within(path, repository):
                continue
        is_shown_already = _is_within(path, system) and not _is_within(path, home_and_store)
        if path not in too_wide and not is_shown_already:
            needed.add(path)
    return {path for path in needed if needed.isdisjoint(path.parents)}


def _prefixes(folders: Iterable[Path]) -> tuple[str, ...]:
    return tuple(str(folder).rstrip("/") + "/" for folder in folders)


def _is_within(path: Path, prefixes: tuple[str, ...]) -> bool:
    """Tell whether the path is in one of the folders with these `_prefixes`. `is_relative_to` is far slower."""
    return f"{path}/".startswith(prefixes)


def _toolchain_paths() -> set[Path]:
    home = Path.home()
    rustup = Path(os.environ.get("RUSTUP_HOME") or home / ".rustup")
    paths = {rustup / "toolchains", rustup / "settings.toml"}
    for folder in _program_folders():
        paths.add(folder)
        if folder.parent != home:
            paths.update(_needed_beside(folder))
    return paths


def _program_folders() -> set[Path]:
    folders = {Path(entry) for entry in os.get_exec_path() if entry.startswith("/")}
    for name in _LINKED_TOOLS:
        program = shutil.which(name)
        if program:
            folders.add(Path(program).resolve().parent)
    return folders


def _needed_beside(folder: Path) -> list[Path]:
    """Return what the programs in this folder need in order to run."""
    prefix = folder.parent
    names = list(_SIBLINGS.get(folder.name, ()))
    for marker, more_names in _SIBLINGS_BY_MARKER.items():
        if os.access(f"{prefix}/{marker}", os.F_OK):
            names += more_names
    paths = [prefix / name for name in names]
    if os.access(prefix / "pyvenv.cfg", os.F_OK):  # a virtual environment, as pipx makes: its Python lives elsewhere
        paths += installation_of((folder / "python").resolve())
    return paths
