"""Installs what a Python project needs and its environment lacks, with the project's own package manager."""

import os
import posixpath
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from packaging.utils import canonicalize_name

from l2mac_tui.environment.resources import Resources
from l2mac_tui.environment.runner import Runner
from l2mac_tui.evaluator.projects import installs
from l2mac_tui.evaluator.projects.installs import Stamp
from l2mac_tui.evaluator.projects.project import Installation, Installed, Problem, cache_folder
from l2mac_tui.evaluator.projects.python.indexes import indexes_for, option_words
from l2mac_tui.evaluator.projects.python.interpreter_choice import choose
from l2mac_tui.evaluator.projects.python.interpreters import UsersEnvironment, versions_in
from l2mac_tui.evaluator.projects.python.needs import Needs
from l2mac_tui.evaluator.projects.python.packages import choose_packages
from l2mac_tui.evaluator.projects.python.pip_requirements import as_arguments, parse_requirement, requirement_names
from l2mac_tui.evaluator.projects.python.pre_commit import hook_packages
from l2mac_tui.evaluator.projects.python.venv import (
    INSTALLING,
    MERGING_INDEXES,
    SHARED_PACKAGES,
    USE_EVERY_INDEX,
    Venv,
    uv_program,
)
from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.name_rules import SITE_PACKAGES
from l2mac_tui.text import brief_list, decoded

_LEFT_OUT_FILE = "left-out.txt"  # says why the optional installs failed
# A build writes this file among the sources, and git ignores it. So a fresh clone lacks it, whatever the cache has.
_VERSION_FILE = re.compile(r"""\b(?:version[-_]file|write_to)\s*=\s*["']([^"'\n]+)""")
_LOCKS = {"uv": "uv.lock", "poetry": "poetry.lock", "pipenv": "Pipfile.lock"}
_NAMES_SHOWN = 4
_INSTALL_VARIABLES = {
    "UV_LINK_MODE": "copy",
    "UV_NO_SYNC": "0",
    "UV_PYTHON_DOWNLOADS": "never",
    INSTALLING: "1",
    "UV_COMPILE_BYTECODE": "1",  # checks cannot write bytecode, and would compile every import every time
}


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
        """`members` has the names of the projects that share it, by folder. `tools` are the programs of their checks.

        `before` is what they needed when the run began, and `asked` is the --python setting.
        """
        self._folder = folder
        self._needs = needs
        self._recipes_install = tree.recipe.keys.install  # it may have added packages
        self._has_changed = needs.install_inputs != before.install_inputs

        interpreter, users = choose(tree, folder, needs, before, asked)
        if self._has_changed and (needs.manager or needs.opaque != before.opaque):
            users = None  # only a whole install follows such a change, and brings the lock file up to date
        self._users_versions: dict[str, str] = {}
        dropped_modules: tuple[str, ...] = ()
        if users:
            self._users_versions = users.installed()
            dropped_modules = _dropped_modules(tree, folder, users, needs, before)

        installed_members = [member for member, name in members.items() if name in self._users_versions]
        self._venv = Venv(
            cache_folder(tree, "python", f"{folder} {asked}" if asked else folder),
            interpreter,
            users,
            first=tuple(_source_folder(tree, member) for member in installed_members),
            last=_import_folders(tree, members),
            hidden=dropped_modules,
        )
        pinned = {tool: hook_packages(tree, folder, tool) for tool in tools}
        self._packages = choose_packages(self._venv, needs, before, pinned)
        self._indexes = indexes_for(tree, folder, needs.options, users, locked=needs.manager == "uv")
        version_files = _VERSION_FILE.findall(tree.text(posixpath.join(folder, "pyproject.toml")))
        self._generated_files = [tree.root_on_disk / folder / name for name in version_files]
        self._find_lock(tree, before)

        self.resources = self._venv.resources
        self.downloads = bool(self._packages.required or self._packages.extras)
        self.description = self._describe(tree)

    def library_folders(self, home: Path) -> list[Path]:
        folders = list(self._venv.folder.glob("lib/*/site-packages"))
        if self._venv.users:
            folders += self._venv.users.package_folders
        return folders

    def installed(self, home: Path) -> Installed:
        versions = versions_in(self.library_folders(home))
        names = map(canonicalize_name, requirement_names([*self._needs.main, *self._needs.required]))
        named: dict[str, str] = {name: versions[name] for name in sorted(names) if name in versions}
        return Installed(named, posixpath.join(self._folder, SITE_PACKAGES))

    def _find_lock(self, tree: Tree, before: Needs) -> None:
        self._lock: Path | None = None
        self._lock_is_tracked = False
        self._keeps_no_lock = False  # the user works with this manager, but without a lock file
        if self._needs.manager:
            path = posixpath.join(self._folder, _LOCKS[self._needs.manager])
            self._lock = tree.root_on_disk / path
            self._lock_is_tracked = path in tree.files
            self._keeps_no_lock = bool(before.manager) and not os.path.lexists(self._lock)

    def _describe(self, tree: Tree) -> str:
        where = "an environment of its own"
        if self._venv.users:
            where = f"your environment {_display_path(self._venv.users.folder, tree)}"
        parts = [f"Python {self._venv.interpreter.version}, in {where}"]
        if self._packages.required:
            names = brief_list(_display_names(self._packages.required), _NAMES_SHOWN)
            parts.append(f"{self._needs.manager or 'uv'} installs {names}")
        if self._packages.lacking:
            names = brief_list(_display_names(self._packages.lacking), _NAMES_SHOWN)
            parts.append(f"it lacks {names}")
        return "; ".join(parts)

    @property
    def left_out(self) -> str:
        return decoded(disk.bytes_at(self._venv.folder, _LEFT_OUT_FILE))

    async def prepare_probe(self, runner: Runner) -> None:
        if self._installed_stamp().is_current():
            return
        empty_stamp = self._stamp("state")
        if not empty_stamp.is_current():
            await self._venv.create(runner)
            empty_stamp.save()

    async def prepare(self, runner: Runner) -> Problem | None:
        if not self._installed_stamp().is_current():
            await self.prepare_probe(runner)
            if self._packages.required:
                what = brief_list(_display_names(self._packages.required))
                script = self._with_index_fallback(self._required_script())
                problem = await installs.install(
                    runner, what, script, self._folder, self.resources_for_installing(runner)
                )
                if problem:
                    return problem
            self._installed_stamp().save()  # anew, since the install may have changed the lock file
        await self._install_extras(runner)
        return None

    async def _install_extras(self, runner: Runner) -> None:
        """Install the groups for development, the tools of configured checks, and the package itself. Each may fail."""
        if not self._packages.extras and not self._installs_itself:
            return
        if self._extras_stamp(has_failed=False).is_current() or self._extras_stamp(has_failed=True).is_current():
            return
        names = []
        for arguments in self._packages.extras:
            names += [word for word in arguments if word not in ("-r", "-c")]
        what = brief_list(_display_names(names))
        if not await self._may_install_extras(runner, what):
            return

        script = self._with_index_fallback(self._extras_script())
        problem = await installs.run_install(runner, what, script, self._folder, self.resources_for_installing(runner))
        detail = problem.detail if problem else ""
        disk.save(self._venv.folder / _LEFT_OUT_FILE, detail.encode(errors="replace"))
        self._extras_stamp(has_failed=bool(problem)).save()

    async def _may_install_extras(self, runner: Runner, what: str) -> bool:
        if runner.settings.allow_network:
            return True
        if self._venv.users:
            return False
        if self._packages.required:
            return True  # the user has allowed that install
        return bool(self._packages.extras) and await runner.consent.offered("install", what)

    @property
    def _installs_itself(self) -> bool:
        """Tell whether the project is a package that neither the user nor a manager installs."""
        manager_installs = self._needs.manager and self._packages.required
        return self._needs.is_package and not self._venv.users and not manager_installs

    def _stamp(self, stage: str, *inputs: object) -> Stamp:
        return Stamp(self._venv.folder / f"{stage}.stamp", (self._venv.inputs, *self._recipes_install, *inputs))

    def _installed_stamp(self) -> Stamp:
        lock = b""
        if self._lock:
            lock = disk.bytes_at(self._lock.parent, self._lock.name)
        return self._stamp("state", self._packages.required, self._needs.install_inputs, lock)

    def _extras_stamp(self, *, has_failed: bool) -> Stamp:
        inputs: list[object] = [self._packages.extras, self._installs_itself]
        if self._installs_itself:
            inputs += [file.name for file in self._generated_files if not file.exists()]
        if has_failed:
            inputs.append(os.getpid())  # so that the next start tries again
        return self._stamp("extras", *inputs)

    def resources_for_installing(self, runner: Runner) -> Resources:
        variables = dict(_INSTALL_VARIABLES)
        if self._indexes.merged:
            variables[MERGING_INDEXES] = "1"
        resources = Resources(variables=variables, writable=(self._venv.folder,))
        return resources.over(self._indexes.resources).over(self.resources)

    def _with_index_fallback(self, script: str) -> str:
        """Make the script try again with every index, if pip would take a version from any of them."""
        if not self._indexes.merged or self._needs.manager:
            return script
        # uv keeps to the first index that has a name, which tells the others less. That is tried first.
        return f"({script}\n) || ({USE_EVERY_INDEX}\n{script}\n)"

    @property
    def _pip_install(self) -> str:
        command = [uv_program(), "pip", "install", "--python", self._venv.python]
        if self._indexes.no_index:
            command.append("--no-index")
        return shlex.join(command)

    def _required_arguments(self) -> str:
        needs = self._needs
        arguments = []
        for name in needs.files:
            arguments += ["-r", name]
        arguments += [line for line in needs.declared if not line.startswith("-") and not self._venv.shares(line)]
        if self._packages.needs_pytest:
            arguments.append("pytest")
        if needs.built:
            arguments += ["-e", needs.built]
        return shlex.join(arguments)

    def _extras_script(self) -> str:
        required = ""
        if not self._needs.manager and not self._venv.users:
            required = self._required_arguments()  # so that nothing required is given up for an extra
        lines = ["failed=0"]
        for arguments in self._packages.extras:
            lines.append(f"{self._pip_install} {required} {shlex.join(arguments)} || failed=1")
        if self._installs_itself:
            lines.append(f"{self._pip_install} --quiet --no-deps -e .")
        lines.append("exit $failed")
        return "\n".join(lines)

    def _required_script(self) -> str:
        if self._venv.users:
            return self._additions_script()
        if not self._needs.manager:
            return f"{self._pip_install} {self._required_arguments()}"
        script = self._managers_script()
        if self._keeps_no_lock:
            script = f"{script}\nstatus=$?; rm -f {_LOCKS[self._needs.manager]}; [ $status = 0 ]"
        if self._packages.needs_pytest:
            script = f"{{ {script}; }} && {self._pip_install} pytest"
        return script

    def _additions_script(self) -> str:
        """Return a script that adds packages to the user's, and keeps to the user's versions where those fit."""
        # Only what is new is asked for, so that no index learns the name of a private package in their environment.
        arguments = [*option_words(self._needs.options), *as_arguments(self._packages.required)]
        install = f"{self._pip_install} {shlex.join(arguments)}"
        pins = [f"{name}=={version}" for name, version in self._users_versions.items() if version[:1].isdigit()]
        constraints = shlex.quote("\n".join(pins))
        return f"echo {constraints} | {install} -c /dev/stdin 2>/dev/null || {install}"

    def _managers_script(self) -> str:
        """Return the manager's own install, which changes the lock file only if the dependencies have changed."""
        manager = self._needs.manager
        groups = shlex.join(self._needs.groups)
        is_frozen = self._lock_is_tracked and not self._has_changed
        if manager == "uv":
            uv = shlex.quote(uv_program())
            python = shlex.quote(self._venv.python)
            frozen = "--frozen" if is_frozen else ""
            return f"{uv} sync --inexact --all-packages --python {python} {groups} {frozen}"

        steps = []
        if manager == "poetry":
            if self._has_changed and not self._keeps_no_lock:
                steps.append("{ tool lock --no-update 2>/dev/null || tool lock; }")
            steps.append(f"tool install --no-interaction --no-root {groups}")
            steps.append("{ tool install --no-interaction --only-root || true; }")
        elif is_frozen:
            steps.append("tool sync --dev")
        else:
            steps.append("tool install --dev")
        return _tool_function(manager) + " && ".join(steps)


def _tool_function(manager: str) -> str:
    """Return a shell function, `tool`, that runs the manager. If the user does not have it, uv fetches it."""
    uv = shlex.quote(uv_program())
    own_python = shlex.quote(str(Path(sys.executable).resolve()))
    fetched = f"{uv} tool run --quiet --python {own_python} {manager}"
    return f'tool() {{ if {manager} --version >/dev/null 2>&1; then {manager} "$@"; else {fetched} "$@"; fi; }}\n'


def _dropped_modules(tree: Tree, folder: str, users: UsersEnvironment, needs: Needs, before: Needs) -> tuple[str, ...]:
    """Return the modules that the user's environment still has, although a new install of the project would not."""
    kept = set(requirement_names([*needs.main, *needs.required, *needs.extra_words, *SHARED_PACKAGES]))
    dropped = set(requirement_names(before.main)) - kept
    if not dropped:
        return ()
    modules = users.modules_only_for(dropped, kept)
    return tuple(module for module in modules if not _is_own_module(tree, folder, module))


def _is_own_module(tree: Tree, folder: str, module: str) -> bool:
    files = (f"{module}.py", f"{module}/__init__.py")
    return tree.has(folder, *files) or tree.has(posixpath.join(folder, "src"), *files)


def _source_folder(tree: Tree, folder: str) -> Path:
    if (tree.root_on_disk / folder / "src").is_dir():
        return tree.root / folder / "src"
    return tree.root / folder


def _import_folders(tree: Tree, members: Iterable[str]) -> tuple[Path, ...]:
    folders = []
    for member in members:
        folders += [tree.root / member, tree.root / member / "src"]
    return tuple(folders)


def _display_path(path: Path, tree: Tree) -> str:
    if path.is_relative_to(tree.top):
        return os.path.relpath(path, tree.root)
    return str(path)


def _display_names(lines: list[str]) -> list[str]:
    """Return the requirements' names, without versions and without addresses, which can hold a password."""
    names = []
    for line in lines:
        requirement = parse_requirement(line)
        name = requirement.name if requirement else line.rpartition("@")[2]
        if name.startswith((".", "-e .")):
            name = "the project"
        names.append(name)
    return list(dict.fromkeys(names))
