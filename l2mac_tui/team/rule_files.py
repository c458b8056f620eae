"""Finds the rules that one folder has for agents, and says when each holds. Paths are relative to the store."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from l2mac_tui.errors import CallError
from l2mac_tui.globs import Glob, anywhere_if_bare
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.name_rules import is_secret
from l2mac_tui.team.front_matter import Page, parse_page
from l2mac_tui.text import decoded, one_line

When = Literal["always", "for_globs", "on_request", "if_named"]

_OVERRIDE = "AGENTS.override.md"  # it takes the place of its folder's AGENTS.md
RULE_FILES = (
    _OVERRIDE, "AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "GEMINI.md",
    ".github/copilot-instructions.md", ".cursorrules", ".windsurfrules", ".clinerules", ".junie/guidelines.md",
)  # fmt: skip
# For each folder of rules, whether a file there that does not say when it holds does so always.
_RULE_FOLDERS = {
    ".claude/rules": True, ".agents/rules": True, ".clinerules": True, ".kiro/steering": True, ".roo/rules": True,
    ".continue/rules": True, ".amazonq/rules": True, ".cursor/rules": False, ".github/instructions": False,
    ".windsurf/rules": False,
}  # fmt: skip
PLACES = (*RULE_FILES, *_RULE_FOLDERS)
_NOT_RULES = ("workflows", "hooks", "skills")  # Cline keeps these among its rules
_GLOB_KEYS = ("paths", "globs", "applyTo", "fileMatchPattern")
_MODE_KEYS = ("alwaysApply", "trigger", "inclusion")
_EVERY_FILE = ("**", "**/*", "*")
_MOST_FILES = 300  # in one folder of rules
_DEEPEST_IMPORT = 5
_MOST_IMPORTS = 50
_CODE = re.compile(r"^[ \t]*+(```|~~~).*?(?:^[ \t]*+\1|\Z)|`[^`\n]*+`|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(*])@((?>(?:\\ |[^\s])+))")


class Unused(NamedTuple):
    path: str
    why: str

    @classmethod
    def for_error(cls, path: str, error: CallError) -> "Unused":
        """Keep the error's first sentence. The rest is advice for an agent."""
        sentence = str(error).partition(". ")[0].rstrip(".")
        return cls(path, sentence.replace(f"{path} ", "it ", 1))


@dataclass(frozen=True)
class RuleFile:
    path: str
    page: Page
    folder: str  # it holds only below this, and its globs start here
    when: When

    @cached_property
    def globs(self) -> list[str]:
        return _globs_of(self.page)

    @property
    def scope(self) -> str:
        if self.when != "for_globs":
            return f"{self.folder}/"
        globs = one_line(", ".join(self.globs))
        if self.folder == ".":
            return globs
        return f"{globs} in {self.folder}/"

    @cached_property
    def _patterns(self) -> list[tuple[Glob, bool]]:
        """Return each glob, and whether it is an exception."""
        return [(Glob(f"{anywhere_if_bare(glob.lstrip('!'))}/**"), glob.startswith("!")) for glob in self.globs]

    def covers(self, relative_path: str) -> bool:
        """The path starts at the rule's folder."""
        exceptions = [is_exception for glob, is_exception in self._patterns if glob.matches(relative_path)]
        return bool(exceptions) and not any(exceptions)


class RuleFinder:
    """Reads what an agent could read itself, and nothing else. Use it on the store's thread."""

    def __init__(self, store: FileStore) -> None:
        self._store = store
        self.unused: list[Unused] = []

    def rules_in(self, folder: str) -> list[RuleFile]:
        start = f"{self._store.root}/{folder}"
        names = [name for name in RULE_FILES if os.path.isfile(f"{start}/{name}")]  # noqa: PTH113 - this is quicker
        if _OVERRIDE in names and "AGENTS.md" in names and self.read(_joined(folder, _OVERRIDE), is_set_up=True):
            names.remove("AGENTS.md")
            self.unused.append(Unused(_joined(folder, "AGENTS.md"), f"{_OVERRIDE} takes its place"))
        is_default_always = dict.fromkeys(names, True)
        for place, is_always in _RULE_FOLDERS.items():
            if os.path.isdir(f"{start}/{place}"):  # noqa: PTH112
                is_default_always |= dict.fromkeys(self._files_under(start, place), is_always)

        rules = []
        for name, is_always in is_default_always.items():
            found = self.read(_joined(folder, name), is_set_up=True)
            if found:
                path, page = found
                when: When = "always" if name in names else _when(page, is_always=is_always)
                rules.append(RuleFile(path, page, folder, when))
        return rules

    def _files_under(self, start: str, place: str) -> list[str]:
        names: list[str] = []
        for folder, subfolders, files in os.walk(f"{start}/{place}"):
            relative = os.path.relpath(folder, start)
            if relative == ".clinerules":
                subfolders[:] = [name for name in subfolders if name not in _NOT_RULES]
            names += [f"{relative}/{name}" for name in files if name.endswith((".md", ".mdc"))]
            if len(names) > _MOST_FILES:
                self.unused.append(Unused(place, f"only its first {_MOST_FILES} files are read"))
                break
        return sorted(names)[:_MOST_FILES]

    def read(self, name: str, *, is_set_up: bool = False) -> tuple[str, Page] | None:
        """Return the path that the name leads to, and that file. Return None if it is empty or may not be read."""
        try:
            path = agent_files.locate(self._store, name, is_set_up=is_set_up)
            if is_secret(path):
                raise CallError("its name suggests a secret")
            text = decoded(agent_files.read(self._store, path) or b"")
        except CallError as error:
            self.unused.append(Unused.for_error(name, error))
            return None
        page = parse_page(text)
        if not page.body or "\0" in text:
            return None
        return path, page

    def with_imports(self, rule: RuleFile) -> dict[str, str]:
        """Return the text of the rule and of each file that it imports with @, by path."""
        texts = {rule.path: rule.page.body}
        importers = [rule.path]
        for _ in range(_DEEPEST_IMPORT):
            imported: dict[str, str] = {}
            for importer in importers:
                for path, page in self._imports_of(importer, texts[importer], rule.folder):
                    if path not in texts and len(texts) + len(imported) <= _MOST_IMPORTS:
                        imported[path] = page.body
            texts |= imported
            importers = list(imported)
        return texts

    def _imports_of(self, importer: str, text: str, folder: str) -> Iterator[tuple[str, Page]]:
        if "@" not in text:
            return
        for word in list(dict.fromkeys(_IMPORT.findall(_CODE.sub(" ", text))))[: _MOST_IMPORTS * 4]:
            name = word.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)*'\"")
            if name.startswith("~/"):
                self.unused.append(Unused(f"@{name}", f"{importer} imports it from outside the repository"))
                continue
            # Most tools start at the importing file, but Cursor starts at the project.
            candidates = [_joined(start, name.lstrip("/")) for start in (posixpath.dirname(importer), folder)]
            path = next((path for path in candidates if os.path.isfile(f"{self._store.root}/{path}")), None)  # noqa: PTH113
            if path and (found := self.read(path)):
                yield found
            elif not path and name.endswith(".md"):
                self.unused.append(Unused(f"@{name}", f"{importer} imports it, but there is no such file"))


def _joined(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))


def _globs_of(page: Page) -> list[str]:
    return next((page.items(key) for key in _GLOB_KEYS if page.items(key)), [])


def _when(page: Page, *, is_always: bool) -> When:
    modes = {page.word(key) for key in _MODE_KEYS}
    globs = _globs_of(page)
    has_description = bool(page.text("description"))
    if modes & {"true", "always", "always_on"}:
        return "always"
    if "manual" in modes:
        return "if_named"
    if modes & {"model_decision", "auto"}:
        return "on_request" if has_description else "if_named"
    if any(glob in _EVERY_FILE for glob in globs) and not any(glob.startswith("!") for glob in globs):
        return "always"
    if globs:
        return "for_globs"
    if is_always and "false" not in modes:
        return "always"
    return "on_request" if has_description else "if_named"
