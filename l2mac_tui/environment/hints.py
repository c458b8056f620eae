"""Recognises failures that the sandbox probably caused, so that nobody changes working code to get round it."""

import os
import re
from pathlib import Path

from l2mac_tui.domains import prompt
from l2mac_tui.environment.runner import Runner
from l2mac_tui.environment.store_paths import StorePaths
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import is_disposable
from l2mac_tui.text import brief_list, decoded

_NO_NETWORK = re.compile(
    r"failure in name resolution|Name or service not known|Could not resolve host|UnknownHostException|no such host"
    r"|Network is unreachable|Connection refused|EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNREFUSED|dial tcp"
)
_NO_SERVICE = (
    "The sandbox has a network of its own. A service must be in l2mac.toml, or be started there; "
    "--allow-host localhost:PORT opens one that runs on this machine."
)
_READ_ONLY = re.compile(r"[Rr]ead-only file system|EROFS")
_GIT_LACKS_OBJECTS = re.compile(r"bad object|unable to read|bad revision|invalid object name")
_BUSY = re.compile(r"[Rr]esource busy|EBUSY")
_UNREADABLE = re.compile(r"No such file|ENOENT|not found|does not exist|Permission denied|EACCES", re.IGNORECASE)
_PATH = re.compile(r"[\w@.+/-]{4,}")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export[ \t]+)?([A-Z]\w{3,})[ \t]*=", re.MULTILINE)
_MOST_LINES_READ = 20
_MOST_FILES_READ = 300
_LONGEST_LINE = 500
_MOST_NAMES = 4
_MOST_HIDDEN_FILES = 3


def sandbox_hints(runner: Runner, output: str) -> list[str]:
    """Return what may explain the output of a process that failed, and what the user can do about it."""
    words = set(re.findall(r"\w+", output))
    hints = _withheld_variable_hints(runner, words)
    if not runner.sandboxed:
        return hints
    hints += _env_file_hints(runner, words)
    about_hosts = host_hints(runner)
    hints += about_hosts
    if not about_hosts and _NO_NETWORK.search(output):
        hints.append(_NO_SERVICE)
    hints += _deny_rule_hints(runner.store, output)
    if _READ_ONLY.search(output):
        hints += _read_only_hints(runner.store)
    if _BUSY.search(output):
        hints += _cannot_move_hints(runner.store)
    hidden = _hidden_files(runner, output)
    if hidden:
        hints.append(f"The sandbox hides {brief_list(hidden, _MOST_HIDDEN_FILES)}. --no-sandbox lifts that.")
    return hints


def host_hints(runner: Runner) -> list[str]:
    """Name the hosts that the last process failed to reach."""
    hints = []
    if runner.refused_hosts:
        flags = " ".join(f"--allow-host {host}" for host in runner.refused_hosts[:_MOST_NAMES])
        hints.append(f"The sandbox refused {brief_list(runner.refused_hosts, _MOST_NAMES)}. {flags} allows that.")
    if runner.unreachable_hosts:
        hosts = brief_list(runner.unreachable_hosts, _MOST_NAMES)
        hints.append(f"The sandbox allows {hosts}, but this machine could not connect there.")
    return hints


def advice(hints: list[str]) -> str:
    """Return the hints as a message for the agent."""
    if not hints:
        return ""
    return prompt("sandbox_hints", hints=" ".join(hints))


def _withheld_variable_hints(runner: Runner, words: set[str]) -> list[str]:
    names = [name for name in runner.variables.withheld() if name in words]
    if not names:
        return []
    flags = " ".join(f"--env {name}" for name in names[:_MOST_NAMES])
    return [f"Processes here do not get {brief_list(names, _MOST_NAMES)} from the user's shell. {flags} passes it on."]


def _env_file_hints(runner: Runner, words: set[str]) -> list[str]:
    """Point to each hidden file that sets a variable which the output names."""
    hints = []
    for secret in runner.store.secrets[:_MOST_FILES_READ]:
        text = decoded(disk.bytes_at(secret.parent, secret.name))
        mentioned = words.intersection(_ASSIGNMENT.findall(text))
        missing = sorted(mentioned - runner.variables.values.keys())
        if missing:
            names = brief_list(missing, _MOST_NAMES)
            hints.append(f"The sandbox hides the file that sets {names}. --env-file {secret} passes it on.")
    return hints


def _deny_rule_hints(store: StorePaths, output: str) -> list[str]:
    hints = []
    denied = store.denied
    named = [name for name in store.names_of(denied.hidden) if Path(name).name in output]
    if named:
        names = brief_list(named, _MOST_NAMES)
        hints.append(f"The team's deny rules hide {names}. --writable PATH opens one to processes.")
    if denied.hidden and _GIT_LACKS_OBJECTS.search(output):
        hints.append("Git's history is hidden from commands, since it holds files that the team's deny rules hide.")
    named = [name for name in store.names_of(denied.read_only) if Path(name).name in output]
    if named and (_READ_ONLY.search(output) or _BUSY.search(output)):
        names = brief_list(named, _MOST_NAMES)
        hints.append(f"The team's deny rules make {names} read-only. --writable PATH lifts that for commands.")
    return hints


def _read_only_hints(store: StorePaths) -> list[str]:
    hints = ["The sandbox can write only to the store and /tmp, and not to the user's installed packages."]
    read_only = []
    if store.checkout_name:
        shared = store.names_of([path for path in store.shared if path not in store.shared_writable])
        read_only = [name for name in shared if not is_disposable(store.root, name)]
    if not read_only:
        read_only = store.names_of(store.read_only)
    if read_only:
        names = brief_list(read_only, _MOST_NAMES)
        hints.append(f"It only reads what has no copy: {names}. --writable PATH lifts that.")
    return hints


def _cannot_move_hints(store: StorePaths) -> list[str]:
    data = [*store.read_only, *store.stand_in_targets]
    names = store.names_of([*data, *store.secrets])
    if not names:
        return []
    hint = f"The sandbox lets nothing move or remove {brief_list(names, _MOST_NAMES)}, or a folder above."
    if data:
        hint += " For data, --writable PATH lifts that."
    return [hint]


def _hidden_files(runner: Runner, output: str) -> list[str]:
    """Return the files that the process could not open although they exist."""
    secret_names = {secret.name for secret in runner.store.secrets}
    hidden = []
    for name in _paths_in_errors(output):
        path = Path(name)
        if path.is_relative_to(runner.home):
            path = Path.home() / path.relative_to(runner.home)
        if path.name in secret_names or _is_outside_and_hidden(runner, path):
            hidden.append(str(path))
    return hidden


def _is_outside_and_hidden(runner: Runner, path: Path) -> bool:
    if not path.is_absolute() or path.is_relative_to(runner.store.top):
        return False
    return os.access(path, os.F_OK) and not runner.shows(path)


def _paths_in_errors(output: str) -> list[str]:
    """Return, once each, the words that may be paths in the lines that speak of an unreadable file."""
    lines = (line[:_LONGEST_LINE] for line in output.splitlines())
    errors = [line for line in lines if _UNREADABLE.search(line)]
    paths = []
    for line in errors[:_MOST_LINES_READ]:
        paths += [word.rstrip(".") for word in _PATH.findall(line)]
    return list(dict.fromkeys(paths))
