"""Recognises failures that the sandbox probably caused, so that nobody changes working code to get round it."""

import os
import re
from pathlib import Path

from l2mac_tui.domains import prompt
from l2mac_tui.environment.runner import Runner
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.ignores import is_disposable
from l2mac_tui.text import brief_list, decoded

_NO_NETWORK = re.compile(
    r"failure in name resolution|Name or service not known|Could not resolve host|UnknownHostException|no such host"
    r"|Network is unreachable|Connection refused|EAI_AGAIN|ENOTFOUND|ENETUNREACH|ECONNREFUSED|dial tcp"
)
_READ_ONLY = re.compile(r"[Rr]ead-only file system|EROFS")
_BUSY = re.compile(r"[Rr]esource busy|EBUSY")
_UNREADABLE = re.compile(r"No such file|ENOENT|not found|does not exist|Permission denied|EACCES", re.IGNORECASE)
_PATH = re.compile(r"[\w@.+/-]{4,}")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export[ \t]+)?([A-Z]\w{3,})[ \t]*=", re.MULTILINE)
_LINES_READ = 20
_FILES_READ = 300


def sandbox_hints(runner: Runner, output: str, *, had_network: bool = False) -> list[str]:
    """For the output of a process that failed."""
    words = set(re.findall(r"\w+", output))
    hints = []
    if names := [name for name in runner.variables.withheld() if name in words]:
        flags = " ".join(f"--env {name}" for name in names[:4])
        hints.append(f"Processes here do not get {brief_list(names, 4)} from the user's shell. {flags} passes it on.")
    if not runner.sandboxed:
        return hints
    for secret in runner.store.secrets[:_FILES_READ]:
        text = decoded(disk.bytes_at(secret.parent, secret.name))
        if names := sorted(words.intersection(_ASSIGNMENT.findall(text)) - runner.variables.values.keys()):
            hints.append(
                f"The sandbox hides the file that sets {brief_list(names, 4)}. --env-file {secret} passes it on."
            )
    if not had_network and _NO_NETWORK.search(output):
        hints.append("The sandbox has no network, and cannot reach services on this machine. --no-sandbox lifts that.")
    if _READ_ONLY.search(output):
        hints.append("The sandbox can write only to the store and /tmp, and not to the user's installed packages.")
        store = runner.store
        shared = store.names_of([path for path in store.shared if path not in store.shared_writable])
        large = [place for place in shared if store.checkout_name and not is_disposable(store.root, place)]
        if large := large or store.names_of(store.read_only):
            hints.append(f"It only reads what has no copy: {brief_list(large, 4)}. --writable PATH lifts that.")
    if _BUSY.search(output):
        guarded = [*runner.store.read_only, *(mount.target for mount in runner.store.stand_ins)]
        if names := runner.store.names_of([*guarded, *runner.store.secrets]):
            lifts = " For data, --writable PATH lifts that." if guarded else ""
            hints.append(f"The sandbox lets nothing move or remove {brief_list(names, 4)}, or a folder above.{lifts}")
    if hidden := _hidden_files(runner, output):
        hints.append(f"The sandbox hides {brief_list(hidden, 3)}. --no-sandbox lifts that.")
    return hints


def _hidden_files(runner: Runner, output: str) -> list[str]:
    """Those that the process could not open although they are there."""
    lines = [line[:500] for line in output.splitlines() if _UNREADABLE.search(line[:500])][:_LINES_READ]
    secrets = {secret.name for secret in runner.store.secrets}
    hidden = []
    for name in dict.fromkeys(word.rstrip(".") for line in lines for word in _PATH.findall(line)):
        path = Path(name)
        if path.is_relative_to(runner.home):
            path = Path.home() / path.relative_to(runner.home)
        is_outside = path.is_absolute() and not path.is_relative_to(runner.store.top)
        if path.name in secrets or (is_outside and os.access(path, os.F_OK) and not runner.shows(path)):
            hidden.append(str(path))
    return hidden


def advice(hints: list[str]) -> str:
    """For the agent."""
    if not hints:
        return ""
    return prompt("sandbox_hints", hints=" ".join(hints))
