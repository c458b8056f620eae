"""Finds the formatters that a project has for a file. Any other is for the recipe's `format` to name."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from l2mac_tui.evaluator.projects.manifests import ini, string, table
from l2mac_tui.evaluator.projects.node.scripts import with_package_programs
from l2mac_tui.evaluator.projects.python.pre_commit import hook_command
from l2mac_tui.evaluator.projects.python.pyproject import pyproject_of
from l2mac_tui.evaluator.tree import Tree, folder_of, inside, upward
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk

_PRETTIER_SETTINGS = (
    *(f".prettierrc{ending}" for ending in ("", ".json", ".json5", ".yaml", ".yml", ".toml")),
    *(f"{stem}.{ending}" for stem in (".prettierrc", "prettier.config") for ending in ("js", "cjs", "mjs", "ts")),
)
_WEB_SUFFIXES = (
    ".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts", ".json", ".css", ".scss", ".less", ".vue", ".svelte",
    ".astro", ".graphql", ".md", ".yaml", ".yml",
)  # fmt: skip
_UNREAD = Entry(disk.FILE, "")  # a tree reads its texts from the disk
_RUST_EDITION = re.compile(r"""^edition *= *["'](\d{4})""", re.MULTILINE)
# With --fixable, ruff sorts imports only if the project has chosen that rule.
_SORT_WITH_RUFF = "ruff check --quiet --no-cache --force-exclude --fix-only --fixable I"


# The project's regular expressions are tried in the sandbox, where a slow one meets the time limit.
_CHOOSE_FILES = """
import json, re, sys
only, never = json.loads(sys.argv[1])
for path in sys.argv[2:]:
    if all(re.search(each, path[2:]) for each in only) and not any(re.search(each, path[2:]) for each in never):
        print(path, end="\\0")
"""


class Formatter(NamedTuple):
    name: str
    command: str  # the files follow it
    folder: str  # in which it runs, from the repository's top
    is_declared: bool  # otherwise the project only may use it, and its files must show that
    only: tuple[str, ...] = ()  # as in HookCommand
    never: tuple[str, ...] = ()

    def command_for(self, paths_from_top: Sequence[str]) -> str:
        files = shlex.join(f"./{inside(path, self.folder)}" for path in paths_from_top)
        line = f"{self.command} {files}"
        if self.only or self.never:
            choose = shlex.join(["python", "-I", "-c", _CHOOSE_FILES, json.dumps([self.only, self.never])])
            line = f"{choose} {files} | xargs -0 -r {self.command}"
        return with_package_programs(line, levels=self.folder.count("/") + 2)


def tree_from_top(store: FileStore) -> Tree:
    """Return the store's files by their path from the repository's top, with those in the folders above the store."""
    prefix = store.repository.prefix
    if not prefix:
        return Tree(store, store.files)
    top = store.repository.top
    files = {prefix + path: entry for path, entry in store.files.items()}
    for folder in ("", *disk.folders_above(prefix)[:-1]):
        files |= {posixpath.join(folder, entry.name): _UNREAD for entry in (top / folder).iterdir()}
    tree = Tree(store, files)
    tree.root_on_disk = top
    return tree


def formatters_for(tree: Tree, path: str) -> list[Formatter]:
    """Return the file's formatters, in the order in which they run. The tree and the path start at the top."""
    for suffixes, find in _FINDERS.items():
        if path.endswith(suffixes):
            return find(tree, folder_of(path))
    return []


def _for_python(tree: Tree, folder: str) -> list[Formatter]:
    ruff_folder, ruff_settings = _ruff_settings(tree, folder)
    formatters = _declared(tree, folder, "isort", "isort --quiet --filter-files")
    if ruff_folder is not None:
        formatters.append(Formatter("ruff's import order", _SORT_WITH_RUFF, ruff_folder, is_declared=True))

    ruff_format = "ruff format --quiet --no-cache --force-exclude"
    # A project that has moved from one to the other may have kept the old settings, so its hooks come first.
    main = _from_hook(tree, folder, "ruff-format", ruff_format) or _from_hook(tree, folder, "black", "black --quiet")
    if not main and "format" not in ruff_settings:
        main = [_with_exclusions(tree, black) for black in _declared(tree, folder, "black", "black --quiet")]
    if not main and ruff_folder is not None:
        main = [Formatter("ruff", ruff_format, ruff_folder, is_declared="format" in ruff_settings)]
    return formatters + main


def _with_exclusions(tree: Tree, black: Formatter) -> Formatter:
    """Of black's settings, only force-exclude holds for files that are named to it."""
    settings = table(pyproject_of(tree, black.folder), "tool", "black")
    excluded = string(settings, "extend-exclude") or string(settings, "exclude")
    if not excluded or "force-exclude" in settings:
        return black
    return black._replace(command=f"{black.command} --force-exclude {shlex.quote(excluded)}")


def _ruff_settings(tree: Tree, folder: str) -> tuple[str | None, set[str]]:
    """Return the folder of the nearest settings for ruff, and the names of their tables."""
    for above in upward(folder):
        for name in (".ruff.toml", "ruff.toml"):
            if tree.has(above, name):
                text = tree.text(posixpath.join(above, name))
                return above, set(re.findall(r"^\[?(\w+)[].]", text, re.MULTILINE))
        tools = table(pyproject_of(tree, above), "tool")
        if "ruff" in tools:
            return above, set(table(tools, "ruff"))
    return None, set()


def _from_hook(tree: Tree, folder: str, tool: str, command: str) -> list[Formatter]:
    hook = hook_command(tree, folder, tool)
    if not hook:
        return []
    options = [word for word in hook.words if word not in ("--check", "--check-only", "--diff", ".")]
    name = command.split()[0]
    return [Formatter(name, f"{command} {shlex.join(options)}", hook.folder, True, tuple(hook.only), tuple(hook.never))]


def _declared(tree: Tree, folder: str, tool: str, command: str) -> list[Formatter]:
    """Return a Python tool if the project has a hook or settings for it."""
    from_hook = _from_hook(tree, folder, tool, command)
    if from_hook:
        return from_hook
    for above in upward(folder):
        sections = {*table(pyproject_of(tree, above), "tool"), *ini(tree.text(posixpath.join(above, "setup.cfg")))}
        if tool in sections or tree.has(above, f".{tool}.cfg"):
            return [Formatter(tool, command, above, is_declared=True)]
    return []


def _for_the_web(tree: Tree, folder: str) -> list[Formatter]:
    prettier = "prettier --write --ignore-unknown"
    possible: list[Formatter] = []
    for above in upward(folder):
        manifest = tree.text(posixpath.join(above, "package.json"))
        if tree.has(above, *_PRETTIER_SETTINGS) or re.search(r'"prettier": *\{', manifest):
            return [Formatter("prettier", prettier, _with_ignore_file(tree, above), is_declared=True)]
        if tree.has(above, "biome.json", "biome.jsonc"):
            return [Formatter("biome", "biome format --write --no-errors-on-unmatched", above, is_declared=True)]
        if '"prettier"' in manifest and not possible:
            possible = [Formatter("prettier", prettier, _with_ignore_file(tree, above), is_declared=False)]
    return possible


def _with_ignore_file(tree: Tree, folder: str) -> str:
    """Prettier reads the .prettierignore of the folder that it runs in, and no other."""
    return next((above for above in upward(folder) if tree.has(above, ".prettierignore")), folder)


def _for_go(tree: Tree, folder: str) -> list[Formatter]:
    return [Formatter("gofmt", "gofmt -w", "", is_declared=True)]


def _for_rust(tree: Tree, folder: str) -> list[Formatter]:
    folders = list(upward(folder))
    manifests = "\n".join(tree.text(posixpath.join(above, "Cargo.toml")) for above in folders)
    edition = _RUST_EDITION.search(manifests)
    if not edition:
        return []
    is_declared = any(tree.has(above, "rustfmt.toml", ".rustfmt.toml") for above in folders)
    return [Formatter("rustfmt", f"rustfmt --edition {edition[1]}", "", is_declared)]


_FINDERS: dict[tuple[str, ...], Callable[[Tree, str], list[Formatter]]] = {
    (".py", ".pyi"): _for_python,
    _WEB_SUFFIXES: _for_the_web,
    (".go",): _for_go,
    (".rs",): _for_rust,
}
