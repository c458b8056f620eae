"""Builds bubblewrap's command line, which starts from an empty root and adds only what is needed.

A later mount covers an earlier one, so the order of the options matters. docs/safety.md says what they guarantee.
"""

import os
import resource
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from l2mac_tui import limits
from l2mac_tui.environment.keeper import variables_for_own_python
from l2mac_tui.environment.mounts import check_mount_limit, crowded_folders
from l2mac_tui.environment.network.namespace import Namespace, holder_command
from l2mac_tui.environment.process import NOBODY
from l2mac_tui.environment.protocol import Command
from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.environment.store_paths import BEHIND_STAND_INS, StorePaths
from l2mac_tui.environment.toolchains import SYSTEM_FOLDERS
from l2mac_tui.errors import Halt
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import looks_secret
from l2mac_tui.text import one_line

MODULES_SCRATCH = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")  # in node_modules; tools write there as they run
_SYSTEM_SECRETS = (
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private",
    "/etc/apt/auth.conf", "/etc/apt/auth.conf.d",
)  # fmt: skip
# The first three can hold an address with a login. git-lfs writes in the last even for `git status`.
_HIDDEN_IN_GIT = ("logs", "FETCH_HEAD", "hooks", "l2mac", "lfs/tmp")
# The network that is shared is the environment's own, which `nsenter` has entered.
_ISOLATION = (
    "--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev",
)  # fmt: skip
_THREADS_PER_PROCESS = 8  # the kernel's limit counts threads. It only has to stop a flood between two of our looks
_PROCESSORS = Path("/sys/devices/system/cpu")  # some allocators, such as MongoDB's, crash without it
_TRIAL_SECONDS = 20
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_FIX = (
    "AppArmor does not let bubblewrap start, as on Ubuntu 24.04. Allow it with: sudo apt install apparmor-profiles && "
    "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
)


@cache
def _program(name: str = "bwrap") -> str:
    found = shutil.which(name)
    if not found:
        return ""
    return str(Path(found).absolute())


@cache
def why_unavailable() -> str | None:
    """Try the sandbox once. Return why it does not work, or None if it does."""
    if not _program():
        return "bubblewrap is not installed (Linux only: apt install bubblewrap)"
    if not _program("nsenter") or not _program("prlimit"):
        return "nsenter and prlimit are not installed (apt install util-linux)"
    try:
        error = _try_to_start()
    except (OSError, subprocess.TimeoutExpired) as failure:
        error = str(failure)
    if error is None:
        return None
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return _APPARMOR_FIX
    return f"bubblewrap cannot start ({one_line(error)})"


def _try_to_start() -> str | None:
    """Run a process as an environment would. Return its error, if there is one."""
    our_end, their_end = socket.socketpair()
    with their_end:
        channel = their_end.fileno()
        variables = variables_for_own_python()
        holder = subprocess.Popen(holder_of_network(), stdin=channel, stdout=channel, stderr=channel, env=variables)
    with holder, our_end:
        command = [*_start_of(Namespace(our_end)), "/bin/sh", "-c", ":"]
        trial = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TRIAL_SECONDS, env={}, check=False
        )
    if trial.returncode:
        return trial.stderr
    return None


def holder_of_network() -> list[str]:
    return holder_command(_program())


def _start_of(namespace: Namespace) -> list[str]:
    """Return the words that every command line starts with."""
    return [*namespace.entering(_program("nsenter")), _program(), *_ISOLATION, *_system_options()]


def _limit_on_processes() -> list[str]:
    """Return the words that limit a command's processes. Set outside, the limit would count all of the user's."""
    limit = limits.PROCESSES * _THREADS_PER_PROCESS
    _, highest = resource.getrlimit(resource.RLIMIT_NPROC)
    if highest != resource.RLIM_INFINITY:
        limit = min(limit, highest)
    return [_program("prlimit"), f"--nproc={limit}", "--"]


def on_a_disk_that_ignores_case(root: Path) -> str:
    """Return the message that says why the sandbox refuses such a disk."""
    return (
        f"The disk of {root} ignores letter case, so a command could get past the sandbox's guards by another "
        "spelling. Move the project to a disk that tells case apart (in WSL, your Linux home), or pass --no-sandbox."
    )


def shown_outside(toolchains: set[Path]) -> set[Path]:
    """Return the paths besides the store that a process with these toolchains can read."""
    return {*SYSTEM_FOLDERS, Path("/dev"), Path("/proc"), *toolchains}


def command_line(
    namespace: Namespace, command: Command, resources: Resources, toolchains: set[Path], files: Path, tmp: Path
) -> list[str]:
    """Return the words to put before a command so that it runs in the sandbox, with `tmp` as its /tmp.

    `toolchains` is what `paths_to_mount` has just returned, so it includes the readable paths of `resources`.
    `files` is an empty folder that outlasts the process.
    """
    store = command.store
    options = _options(command, resources, toolchains, files)
    if store.checkout:
        _remove_links(store, store.checkout, options)
    options = [*_persistent_tmp(tmp, options), *options, "--chdir", str(store.root / command.folder)]
    return [*_start_of(namespace), *options, "--", *_limit_on_processes()]


def command_line_without_store(
    namespace: Namespace, resources: Resources, toolchains: set[Path], files: Path
) -> list[str]:
    """Return the words for a database or the browser, which sees only its programs and its own data."""
    options = ["--tmpfs", "/tmp", *_hide_users_files()]
    options += _bind("--ro-bind", toolchains)
    options += _bind("--bind", resources.writable)
    options += _mount(resources.mounts, files)
    if os.geteuid() == 0:
        options += ["--unshare-user", "--uid", str(NOBODY), "--gid", str(NOBODY)]
    return [*_start_of(namespace), *options, "--chdir", "/", "--", *_limit_on_processes()]


def command_line_of_users_program(hidden: Iterable[Path], empty: Path, shown: Path) -> list[str]:
    """Return the words for a program that has the whole machine, except for the folders in `hidden`.

    It starts in `empty`, and can read `shown`. It sees no other process, through which it could reach those folders.
    """
    folders = sorted({folder.resolve() for folder in hidden if folder.is_dir()})
    outermost = [folder for folder in folders if set(folders).isdisjoint(folder.parents)]
    options = ["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--cap-drop", "ALL"]
    options += _hide(outermost)
    options += _bind("--ro-bind", [empty.resolve(), shown.resolve()])
    for folder in outermost:
        options += ["--remount-ro", str(folder)]  # or a write there would seem to work
    return [_program(), *options, "--chdir", str(empty), "--"]


def _options(command: Command, resources: Resources, toolchains: set[Path], files: Path) -> list[str]:
    """Return the options that follow those for the system's folders and /tmp."""
    store = command.store
    unreadable = _present(store, store.denied.hidden)
    unchangeable = _present(store, store.denied.rule_files)
    if command.is_agents:
        unchangeable += _present(store, store.denied.read_only)
    secrets = _visible_secrets(store)
    crowded = crowded_folders(secrets)
    single_secrets = [secret for secret in secrets if secret.parent not in crowded]
    guarded = [*single_secrets, *crowded, *store.read_only, *store.stand_in_targets, *unreadable, *unchangeable]
    if store.ignores_case:
        raise Halt("checks", on_a_disk_that_ignores_case(store.root))
    check_mount_limit(guarded, crowded)

    options = _hide_users_files()

    options += _bind("--ro-bind", [store.top])
    options += _pin_parents(store, guarded)
    options += ["--bind", str(store.root_on_disk), str(store.root)]
    for path in sorted(unchangeable):
        options += ["--ro-bind", str(store.on_disk(path)), str(path)]
    options += _data_options(store, crowded)
    for path in store.shared:
        if path.name == "node_modules":
            options += _hide(path / name for name in MODULES_SCRATCH)

    # These follow the store, since a toolchain inside it, such as an activated .venv, also runs outside the sandbox.
    options += _bind("--ro-bind", toolchains)
    options += _bind("--bind", resources.writable)
    options += _mount(resources.mounts, files)
    options += _git_options(store, files)

    replaced = {mount.target for mount in resources.mounts}
    options += _hide(secret for secret in single_secrets if secret not in replaced)
    for folder in crowded:
        options += ["--remount-ro", str(folder)]  # or a new file there would be lost
    options += _hide_denied(store, unreadable)
    if unreadable and command.is_agents:  # or `git diff` and `git log` would print those files
        options += _hide([store.git_folders[0] / "objects"])
    return options


def _present(store: StorePaths, paths: Iterable[Path]) -> list[Path]:
    """Return the paths that can be mounted on. For one that is missing, bubblewrap would leave an empty file behind."""
    present = []
    for path in paths:
        on_disk = store.on_disk(path)
        is_linked = on_disk.is_symlink() or disk.is_behind_link(store.root_on_disk, os.path.relpath(path, store.root))
        if on_disk.exists() and not is_linked:
            present.append(path)
    return present


def _hide_denied(store: StorePaths, paths: Iterable[Path]) -> list[str]:
    options = []
    for path in paths:
        if store.on_disk(path).is_dir():
            options += ["--tmpfs", str(path), "--remount-ro", str(path)]
        else:
            options += ["--ro-bind", os.devnull, str(path)]
    return options


def _hide_users_files() -> list[str]:
    options = ["--tmpfs", "/var/tmp"]
    home = Path.home().resolve()
    if home != Path("/"):
        options += _hide([home])
    return options + _hide(map(Path, _SYSTEM_SECRETS))


def _system_options() -> list[str]:
    options = []
    for path in SYSTEM_FOLDERS:
        if path.is_symlink():
            options += ["--symlink", str(path.readlink()), str(path)]
        elif path.exists():
            options += ["--ro-bind", str(path), str(path)]
    return options + _bind("--ro-bind", [_PROCESSORS])


def _bind(option: str, paths: Iterable[Path]) -> list[str]:
    """Show each path that exists under its own name."""
    options = []
    for path in sorted(set(paths)):
        if os.access(path, os.F_OK):
            options += [option, str(path), str(path)]
    return options


def _hide(paths: Iterable[Path]) -> list[str]:
    """Cover each folder with an empty one, and each file with /dev/null."""
    options = []
    for path in paths:
        if path.is_symlink() or not os.access(path, os.F_OK):
            continue
        if path.is_dir():
            options += ["--tmpfs", str(path)]
        else:
            options += ["--ro-bind", os.devnull, str(path)]
    return options


def _mount(mounts: Iterable[Mount], files: Path) -> list[str]:
    """Return the options for these mounts. Their contents are written to the folder `files`."""
    options = []
    for mount in sorted(mounts, key=lambda mount: mount.target):
        if mount.content is not None:
            with tempfile.NamedTemporaryFile(dir=files, delete=False) as file:
                file.write(mount.content)
            options += ["--ro-bind", file.name, str(mount.target)]
        elif mount.source is None:
            options += ["--tmpfs", str(mount.target)]
        elif os.access(mount.source, os.F_OK):
            option = "--bind" if mount.writable else "--ro-bind"
            options += [option, str(mount.source), str(mount.target)]
    return options


def _persistent_tmp(scratch: Path, later_options: list[str]) -> list[str]:
    """Show `scratch` as /tmp.

    What is mounted later below /tmp gets a fresh folder, so that bubblewrap follows no link left by a command.
    """
    options = ["--bind", str(scratch), "/tmp"]
    names = {word.split("/")[2] for word in later_options if word.startswith("/tmp/")}
    for name in sorted(names):
        if (scratch / name).is_symlink():
            (scratch / name).unlink()
        if Path("/tmp", name).is_dir():
            options += ["--tmpfs", f"/tmp/{name}"]
    return options


def _remove_links(store: StorePaths, checkout: Path, options: list[str]) -> None:
    """Remove each link that a command has left on the way to a mount, since bubblewrap would follow it."""
    targets = {Path(word) for word in options if word.startswith(f"{store.root}/")}
    for target in targets:
        path = checkout
        for name in target.relative_to(store.root).parts:
            path = path / name
            if path.is_symlink():
                path.unlink()


def _visible_secrets(store: StorePaths) -> list[Path]:
    """Return the secret files that a process would see unless they were hidden."""
    stand_ins = set(store.stand_in_targets)
    shared = set(store.shared)
    visible = []
    for secret in store.secrets:
        if not stand_ins.isdisjoint(secret.parents):
            continue  # a stand-in covers it
        if store.checkout and secret.is_relative_to(store.root) and shared.isdisjoint(secret.parents):
            continue  # a checkout has no secrets of its own
        visible.append(secret)
    return visible


def _pin_parents(store: StorePaths, guarded: Iterable[Path]) -> list[str]:
    """Keep the folders above these paths from being moved, which would take the paths out from under their guard.

    The kernel does not move a folder that anything is mounted on, even where a later mount covers that. So the store
    is mounted again afterwards, and a file can still be renamed from one folder to another.
    """
    if store.checkout:
        return []
    parents: set[Path] = set()
    for path in guarded:
        parents.update(path.parents)
    folders = [folder for folder in parents if store.root in folder.parents and not folder.is_symlink()]
    if not folders:
        return []
    options = ["--bind", str(store.root), str(store.root)]
    for folder in sorted(folders, reverse=True):
        options += ["--tmpfs", str(folder)]
    return options


def _data_options(store: StorePaths, crowded: dict[Path, list[Path]]) -> list[str]:
    """Return the options for what is read-only, shared, behind a stand-in, or in a folder that is full of secrets."""
    options = []
    by_target: dict[Path, list[str]] = {}  # each option without its last word, which is the target
    read_only = {*store.read_only, *store.shared}.difference(store.shared_writable)
    for path in read_only:
        by_target[path] = ["--ro-bind", str(path)]
    for path in store.shared_writable:
        by_target[path] = ["--bind", str(path)]

    for mount in store.stand_ins:
        assert mount.source
        mount.source.mkdir(0o700, parents=True, exist_ok=True)
        by_target[mount.target] = ["--bind", str(mount.source)]
        holds_a_secret = any(mount.target in secret.parents for secret in store.secrets)
        if not holds_a_secret:
            original = BEHIND_STAND_INS / mount.target.relative_to(store.root)
            options += ["--ro-bind", str(mount.target), str(original)]

    for folder, other_entries in crowded.items():
        is_writable = folder.is_relative_to(store.root) and read_only.isdisjoint((folder, *folder.parents))
        for entry in other_entries:
            by_target.setdefault(entry, _show_again(entry, writable=is_writable))
    for folder in crowded:
        by_target[folder] = ["--tmpfs"]

    for target in sorted(by_target):  # outer mounts come first, so that none covers another
        if os.path.lexists(target):
            options += [*by_target[target], str(target)]
    return options


def _show_again(entry: Path, *, writable: bool) -> list[str]:
    """Return the option, without its target, that brings back an entry of a hidden folder."""
    if entry.is_symlink():
        return ["--symlink", str(entry.readlink())]
    if writable:
        return ["--bind", str(entry)]
    return ["--ro-bind", str(entry)]


def _git_options(store: StorePaths, files: Path) -> list[str]:
    """Show git's folders read-only, and without what may hold a secret."""
    options = _bind("--ro-bind", [store.top / ".git", *store.git_folders])
    options += _mount(store.git_files, files)

    folders = set(store.git_folders)
    for folder in store.git_folders:
        folders.update(folder.glob("worktrees/*"))
    for folder in sorted(folders):
        options += _hide(folder / name for name in _HIDDEN_IN_GIT)
    common_folder = store.git_folders[0]
    options += _hide(entry for entry in common_folder.glob("*") if looks_secret(entry.name))

    if store.root != store.top:
        # A .git that a command made here would be taken for the store's own, with its settings.
        inner_git = str(store.root / ".git")
        options += ["--tmpfs", inner_git, "--remount-ro", inner_git]
    return options
