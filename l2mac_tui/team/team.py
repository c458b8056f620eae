"""The rules and skills that hold in a store, or for some of its files."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.disk import folders_above_all, is_too_deep
from l2mac_tui.team import rule_files, skills
from l2mac_tui.team.rule_files import RuleFile, RuleFinder, Unused
from l2mac_tui.team.skills import Skill, SkillFinder, skill_of

_FIRST_NAMES = {place.partition("/")[0] for place in (*rule_files.PLACES, *skills.PLACES)}
_ONLY_AN_IMPORT = re.compile(r"@\S+")


class Scoped(NamedTuple):
    text: str
    scope: str  # the files for which it holds, in words


class Team:
    """It reads each folder once, so make a new one when files may have changed. Use it on the store's thread."""

    def __init__(self, store: FileStore) -> None:
        self._store = store
        self._rule_finder = RuleFinder(store)
        self.skill_finder = SkillFinder(store)
        self._rules: dict[str, list[RuleFile]] = {}
        depth = store.repository.prefix.count("/")
        # From the repository's top down to the store.
        self._top_folders = [*("/".join([".."] * levels) for levels in range(depth, 0, -1)), "."]

    @property
    def unused(self) -> list[Unused]:
        """Return what has been found so far, and cannot be used."""
        return list(dict.fromkeys([*self._rule_finder.unused, *self.skill_finder.unused]))

    @property
    def denials(self) -> list[str]:
        """Return the deny rules as they are written, those against editing first. An ignore file is only named."""
        rules = self._store.deny_rules.used
        texts = [rule.text if rule.source.endswith(".json") else f"what {rule.source} lists" for rule in rules]
        return sorted(dict.fromkeys(texts), key=lambda text: not text.startswith(("Edit", "Write")))

    def rules_in(self, folders: Iterable[str]) -> list[RuleFile]:
        rules = []
        for folder in folders:
            if folder not in self._rules:
                self._rules[folder] = self._rule_finder.rules_in(folder)
            rules += self._rules[folder]
        return rules

    @cached_property
    def for_all(self) -> dict[str, str]:
        """Return the rules that every agent gets, by path."""
        rules = [rule for rule in self.rules_in(self._top_folders) if rule.when == "always"]
        return self._texts_of(rules, known={})

    def for_paths(self, paths: Collection[str]) -> dict[str, Scoped]:
        """Return the other rules that hold for these files, by path. The files need not exist yet."""
        paths = [path for path in paths if _is_inside_store(path)]
        rules = self.rules_in([*self._top_folders, *self._folders_with_a_set_up(paths)])
        return self._scoped(rule for rule in rules if any(self._holds(rule, path) for path in paths))

    def for_any_path(self) -> dict[str, Scoped]:
        return self._scoped(rule for rule in self.every_rule() if rule.when in ("always", "for_globs"))

    def _scoped(self, rules: Iterable[RuleFile]) -> dict[str, Scoped]:
        """A rule is a copy of another only if both hold for the same files."""
        by_scope: defaultdict[str, list[RuleFile]] = defaultdict(list)
        for rule in rules:
            if rule.when != "always" or rule.folder not in self._top_folders:
                by_scope[rule.scope].append(rule)
        found: dict[str, Scoped] = {}
        for scope, alike in by_scope.items():
            for path, text in self._texts_of(alike, known=self.for_all).items():
                found.setdefault(path, Scoped(text, scope))
        return found

    def _holds(self, rule: RuleFile, path: str) -> bool:
        start = f"{self._store.from_top(rule.folder)}/".removeprefix("./")
        from_top = self._store.repository.prefix + path
        if not from_top.startswith(start):
            return False
        if rule.when == "for_globs":
            return rule.covers(from_top.removeprefix(start))
        return rule.when == "always"

    def _folders_with_a_set_up(self, paths: Iterable[str]) -> list[str]:
        """Return those of the folders above the paths that have any tool's files, outermost first."""
        root = self._store.root
        folders = sorted(folders_above_all(paths), key=lambda folder: (folder.count("/"), folder))
        return [each for each in folders if any(os.access(f"{root}/{each}/{name}", os.F_OK) for name in _FIRST_NAMES)]

    def _texts_of(self, rules: Iterable[RuleFile], known: dict[str, str]) -> dict[str, str]:
        """Leave out a file that says nothing new: teams keep a copy for each tool, or a file that only imports."""
        known_lines = {line for text in known.values() for line in _lines_that_count(text)}
        texts = {}
        for rule in rules:
            for path, text in self.with_imports(rule).items():
                lines = _lines_that_count(text)
                if path not in known and not known_lines.issuperset(lines):
                    texts[path] = text
                    known_lines.update(lines)
        return texts

    @cached_property
    def skills(self) -> list[Skill]:
        """Return the skills that every agent is told of. Of two with one name, the project's wins."""
        return _one_for_each_name([*self._skills_in(self._top_folders), *self.skill_finder.users_skills()])

    def inner_skills(self, paths: Collection[str]) -> list[Skill]:
        """Return the skills of the store's folders above these files. Each name starts with its folder."""
        skills = []
        for folder in self._folders_with_a_set_up(filter(_is_inside_store, paths)):
            found = _one_for_each_name(self._skills_in([folder]))
            skills += [replace(skill, name=f"{folder}:{skill.name}") for skill in found]
        return skills

    def _skills_in(self, outermost_first: list[str]) -> list[Skill]:
        folders = outermost_first[::-1]
        found = [skill for folder in folders for skill in self.skill_finder.skills_in(folder)]
        return found + [skill_of(rule) for rule in self.rules_in(folders) if rule.when in ("on_request", "if_named")]

    @cached_property
    def _set_up_files(self) -> list[str]:
        """Return the committed files that belong to any tool's set-up."""
        return list(Tree(self._store, self._store.files).paths.matching(_is_part_of_a_set_up))

    def every_skill(self) -> list[Skill]:
        return [*self.skills, *self.inner_skills(self._set_up_files)]

    def every_rule(self) -> list[RuleFile]:
        return self.rules_in([*self._top_folders, *self._folders_with_a_set_up(self._set_up_files)])

    def with_imports(self, rule: RuleFile) -> dict[str, str]:
        return self._rule_finder.with_imports(rule)


def _is_part_of_a_set_up(path: str) -> bool:
    return not _FIRST_NAMES.isdisjoint(path.split("/"))


def _one_for_each_name(skills: list[Skill]) -> list[Skill]:
    by_name: dict[str, Skill] = {}
    for skill in skills:
        first = by_name.setdefault(skill.name, skill)
        if not skill.folder and first.path != skill.path:  # rules in two subfolders may have one file name
            by_name[skill.path] = replace(skill, name=skill.path)
    return list(by_name.values())


def _is_inside_store(path: str) -> bool:
    folders = path.split("/")[:-1]
    return not is_too_deep(path) and "\0" not in path and {"", ".", ".."}.isdisjoint(folders)


def _lines_that_count(text: str) -> list[str]:
    """Leave out blank lines, headings, comments and lines that only import."""
    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not _ONLY_AN_IMPORT.fullmatch(line)]
    return [line for line in lines if not line.startswith(("#", "<!--"))] or lines
