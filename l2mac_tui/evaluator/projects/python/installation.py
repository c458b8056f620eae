"""Installs what a Python project needs and its environment lacks, with the project's own package manager."""

import os
import posixpath
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.projects import installs
from l2mac_tui.evaluator.projects.installs import Stamp
from l2mac_tui.evaluator.projects.project import Installation, Problem, cache_folder
from l2mac_tui.evaluator.projects.python.choice import choose, unmet
from l2mac_tui.evaluator.projects.python.indexes import indexes_for, option_words
from l2mac_tui.evaluator.projects.python.interpreters import UsersEnvironment
from l2mac_tui.evaluator.projects.python.needs import Needs, parsed
from l2mac_tui.evaluator.projects.python.pre_commit import hook_packages
from l2mac_tui.evaluator.projects.python.venv import INSTALLING, LENT, Venv, uv_program
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import brief_list, decoded

_LEFT_OUT = "left-out.txt"
# A build writes this file among the sources, and git ignores it. So a fresh clone lacks it, whatever the cache has.
_VERSION_FILE = re.compile(r"""\b(?:version[-_]file|write_to)\s*=\s*["']([^"'\n]+)""")
_LOCKS = {"uv": "uv.lock", "poetry": "poetry.lock", "pipenv": "Pipfile.lock"}


class PythonInstallation(Installation):
    probe = "python --version"

    def __init__(
        self,
        tree: Tree,
        folder: str,
        members: dict[str, str],
        needs: Needs,
        before: Needs,
        tools: list[str],
        asked: str | None,
    ) -> None:
        """`members` are the names of the projects that share it, by folder; `tools`, the programs of their checks."""
        self._folder = folder
        self._needs = needs
        self._changed = needs.statement != before.statement
        interpreter, users = choose(tree, folder, needs, before, asked)
        if self._changed and (needs.manager or needs.opaque != before.opaque) and users:
            users = None  # only a whole install follows such a change, and brings the lock file up to date
        self._theirs = users.installed() if users else {}
        self._venv = Venv(
            cache_folder(tree, "python", f"{folder} {asked}" if asked else folder),
            interpreter,
            users,
            first=tuple(_source_folder(tree, member) for member, name in members.items() if name in self._theirs),
            last=tuple(tree.root / member / inner for member in members for inner in ("", "src")),
            hidden=_dropped_modules(tree, folder, users, needs, before) if users else (),
        )
        self.resources = self._venv.resources
        self._choose_packages(before, {tool: hook_packages(tree, folder, tool) for tool in tools})
        generated = _VERSION_FILE.findall(tree.text(posixpath.join(folder, "pyproject.toml")))
        self._generated = [tree.real_root / folder / name for name in generated]
        lock = posixpath.join(folder, _LOCKS[needs.manager]) if needs.manager else None
        self._lock = tree.real_root / lock if lock else None
        self._lock_is_tracked = lock in tree.files
        self._keeps_no_lock = bool(before.manager and self._lock and not os.path.lexists(self._lock))
        pip_file = users.folder / "pip.conf" if users else None
        self._indexes = indexes_for(tree, folder, needs.options, pip_file, locked=needs.manager == "uv")
        where = f"your environment {_shown(users.folder, tree)}" if users else "an environment of its own"
        self.description = f"Python {interpreter.version}, in {where}"
        if self._wanted:
            self.description += f"; {needs.manager or 'uv'} installs {brief_list(_names(self._wanted), 4)}"
        if self._lacking:
            self.description += f"; it lacks {brief_list(_names(self._lacking), 4)}"

    def _choose_packages(self, before: Needs, pinned: dict[str, list[str]]) -> None:
        """Choose those that must be installed, and the extras, which the checks can start without.

        `pinned` has each program that the checks need, with the packages that its pre-commit hook would install.
        """
        needs = self._needs
        venv = self._venv
        users = self._venv.users
        if users:
            known = {*before.required, *(word for words in before.extras for word in words)}
            optional = [word for words in needs.extras for word in words if parsed(word) and not word.endswith(".txt")]
            wanted = unmet([line for line in dict.fromkeys([*needs.required, *optional]) if line not in known], users)
            old = [line for line in needs.required if line in known and not venv.lends(line)]
            self._lacking = unmet(old, users, any_version=True)
            # A manager may get them from an index that uv pip does not know.
            can_add = self._lacking and not needs.manager
            extras = [[*option_words(needs.options), *_arguments(self._lacking)]] if can_add else []
        else:
            wanted = [*needs.required, *([needs.built] if needs.built else [])]
            self._lacking = []
            extras = [] if needs.manager else [words for words in needs.extras if not all(map(venv.lends, words))]
        provided = {*self._theirs, *(requirement.name.lower() for line in wanted if (requirement := parsed(line)))}
        tools = [tool for tool in pinned if tool not in provided and tool != "ruff" and not venv.lends(tool)]
        self._pytest = ["pytest"] if "pytest" in tools else []  # too old a Python to borrow ours
        self._wanted = [line for line in (*wanted, *self._pytest) if not venv.lends(line)]
        # Ruff is lent, so its pinned version is worth having only where there is an install anyway.
        has_install = bool(self._wanted) and not users
        versions = [pinned[tool] for tool in pinned if tool in tools or (has_install and tool not in provided)]
        # The project's own groups come later, and so win. Where a pinned version cannot be had, the latest follows.
        self._extras = [*filter(None, versions), *extras, *([tool] for tool in tools if tool != "pytest")]
        self._lacking += [tool for tool in tools if tool != "pytest" and users]
        self.downloads = bool(self._wanted or self._extras)

    def _stamp(self, stage: str, *inputs: object) -> Stamp:
        return Stamp(self._venv.folder / f"{stage}.stamp", (self._venv.inputs, *inputs))

    def _installed(self) -> Stamp:
        lock = disk.bytes_at(self._lock.parent, self._lock.name) if self._lock else b""
        return self._stamp("state", self._wanted, self._needs.statement, lock)

    async def prepare_probe(self, runner: Runner) -> None:
        if not self._installed().holds() and not (empty := self._stamp("state")).holds():
            await self._venv.create(runner)
            empty.set()

    async def prepare(self, runner: Runner) -> Problem | None:
        if not self._installed().holds():
            await self.prepare_probe(runner)
            if self._wanted:
                what = brief_list(_names(self._wanted))
                if problem := await installs.install(runner, what, *self._step(self._required_script)):
                    return problem
            self._installed().set()
        await self._add_extras(runner)
        return None

    async def _add_extras(self, runner: Runner) -> None:
        """Groups for development, the tools of configured checks, and the package itself. Each may fail."""
        is_bare_package = self._needs.is_package and not self._venv.users and not (self._needs.manager and self._wanted)

        def stamp(*, has_failed: bool) -> Stamp:
            missing = [file.name for file in self._generated if is_bare_package and not file.exists()]
            until = [os.getpid()] if has_failed else []  # the next start tries again
            return self._stamp("extras", self._extras, is_bare_package, *missing, *until)

        if not (self._extras or is_bare_package) or stamp(has_failed=False).holds() or stamp(has_failed=True).holds():
            return
        what = brief_list(_names([word for words in self._extras for word in words if word not in ("-r", "-c")]))
        may_ask = bool(self._extras) and not self._venv.users
        allowed = runner.settings.allow_network or (bool(self._wanted) and not self._venv.users)
        if not allowed and not (may_ask and await runner.consent.offered("install", what)):
            return

        def script(pip: str) -> str:
            # With what is required, so that none of that is given up for these.
            required = "" if self._needs.manager or self._venv.users else self._requirements()
            steps = [f"{pip} {required} {shlex.join(words)} || failed=1" for words in self._extras]
            itself = [f"{pip} --quiet --no-deps -e ."] if is_bare_package else []
            return "\n".join(["failed=0", *steps, *itself, "exit $failed"])

        problem = await installs.run_install(runner, what, *self._step(script))
        disk.save(self._venv.folder / _LEFT_OUT, problem.detail.encode(errors="replace") if problem else b"")
        stamp(has_failed=bool(problem)).set()

    @property
    def left_out(self) -> str:
        return decoded(disk.bytes_at(self._venv.folder, _LEFT_OUT))

    def _step(self, script: Callable[[str], str]) -> tuple[str, str, Resources]:
        indexes = self._indexes
        venv = self._venv
        pip = [uv_program(), "pip", "install", "--python", venv.python, *(["--no-index"] if indexes.no_index else [])]
        variables = {"UV_LINK_MODE": "copy", "UV_NO_SYNC": "0", "UV_PYTHON_DOWNLOADS": "never", INSTALLING: "1"}
        variables["UV_COMPILE_BYTECODE"] = "1"  # checks cannot write it, and would compile every import every time
        resources = Resources(variables=variables, writable=(venv.folder,))
        whole = script(shlex.join(pip))
        if indexes.merged and not self._needs.manager:
            # uv keeps to the first index that has a name, which tells the others less. That is tried first.
            whole = f'({whole}\n) || (export UV_INDEX_STRATEGY="${{UV_INDEX_STRATEGY:-unsafe-first-match}}"\n{whole}\n)'
        return whole, self._folder, resources.over(indexes.resources).over(self.resources)

    def _requirements(self) -> str:
        needs = self._needs
        words = [word for name in needs.files for word in ("-r", name)]
        words += [line for line in needs.declared if not line.startswith("-") and not self._venv.lends(line)]
        return shlex.join([*words, *self._pytest, *(["-e", needs.built] if needs.built else [])])

    def _required_script(self, pip: str) -> str:
        if self._venv.users:
            # Only what is new is asked for, so that the name of a private package in their environment stays here.
            install = f"{pip} {shlex.join([*option_words(self._needs.options), *_arguments(self._wanted)])}"
            versions = (f"{name}=={version}" for name, version in self._theirs.items() if version[:1].isdigit())
            pins = shlex.quote("\n".join(versions))
            return f"echo {pins} | {install} -c /dev/stdin 2>/dev/null || {install}"  # their versions, where those fit
        if not self._needs.manager:
            return f"{pip} {self._requirements()}"
        script = self._managers_script()
        if self._keeps_no_lock:
            script = f"{script}\nstatus=$?; rm -f {_LOCKS[self._needs.manager]}; [ $status = 0 ]"
        return f"{{ {script}; }} && {pip} pytest" if self._pytest else script

    def _managers_script(self) -> str:
        """The lock file changes only if the dependencies have."""
        manager = self._needs.manager
        groups = shlex.join(self._needs.groups)
        python = shlex.quote(self._venv.python)
        uv = shlex.quote(uv_program())
        is_frozen = self._lock_is_tracked and not self._changed
        if manager == "uv":
            return f"{uv} sync --inexact --all-packages --python {python} {groups} {'--frozen' if is_frozen else ''}"
        # Where the user does not have the manager, uv fetches it for this once.
        tool = f'tool() {{ if {manager} --version >/dev/null 2>&1; then {manager} "$@"; else '
        own_python = shlex.quote(str(Path(sys.executable).resolve()))
        tool += f'{uv} tool run --quiet --python {own_python} {manager} "$@"; fi; }}\n'
        if manager == "poetry":
            install = f"tool install --no-interaction --no-root {groups}"
            relock = "{ tool lock --no-update 2>/dev/null || tool lock; }"
            itself = "{ tool install --no-interaction --only-root || true; }"
            steps = [relock, install, itself] if self._changed and not self._keeps_no_lock else [install, itself]
            return tool + " && ".join(steps)
        return f"{tool}tool {'sync' if is_frozen else 'install'} --dev"


def _arguments(lines: list[str]) -> list[str]:
    """Lines of a requirements file, for a command line."""
    return [word for line in lines for word in (line.split(None, 1) if line[0] == "-" else [line.partition(" --")[0]])]


def _dropped_modules(tree: Tree, folder: str, users: UsersEnvironment, needs: Needs, before: Needs) -> tuple[str, ...]:
    """What the user's environment still has, although a new install of the project would not."""
    lines = [*needs.main, *needs.required, *(word for words in needs.extras for word in words), *LENT]
    now, earlier = ({wanted.name for line in each if (wanted := parsed(line))} for each in (lines, before.main))
    modules = users.modules_only_for(earlier - now, now) if earlier - now else []
    places = (folder, posixpath.join(folder, "src"))
    return tuple(m for m in modules if not any(tree.has(place, f"{m}.py", f"{m}/__init__.py") for place in places))


def _source_folder(tree: Tree, folder: str) -> Path:
    return tree.root / folder / ("src" if (tree.real_root / folder / "src").is_dir() else "")


def _shown(place: Path, tree: Tree) -> str:
    return os.path.relpath(place, tree.root) if place.is_relative_to(tree.top) else str(place)


def _names(lines: list[str]) -> list[str]:
    """Without versions, and without addresses, which can hold a password."""
    names = (wanted.name if (wanted := parsed(line)) else line.rpartition("@")[2] for line in lines)
    return list(dict.fromkeys("the project" if name.startswith((".", "-e .")) else name for name in names))
