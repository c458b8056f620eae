"""The rules and skills that hold in a store, or for some of its files."""

import os
import re
from collections.abc import Collection, Iterable
from functools import cached_property

from l2mac_tui.evaluator.tree import Tree
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.disk import folders_above_all, is_too_deep
from l2mac_tui.team import rule_files, skills
from l2mac_tui.team.rule_files import RuleFile, RuleFinder, Unused
from l2mac_tui.team.skills import Skill, SkillFinder, skill_of

_FIRST_NAMES = {place.partition("/")[0] for place in (*rule_files.PLACES, *skills.PLACES)}
_ONLY_AN_IMPORT = re.compile(r"@\S+")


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

    def for_paths(self, paths: Collection[str]) -> dict[str, str]:
        """Return the other rules that hold for these files, by path. The files need not exist yet."""
        paths = [path for path in paths if _is_inside_store(path)]
        rules = []
        for rule in self.rules_in([*self._top_folders, *self._folders_with_a_set_up(paths)]):
            is_for_all = rule.when == "always" and rule.folder in self._top_folders
            if not is_for_all and any(self._holds(rule, path) for path in paths):
                rules.append(rule)
        if not rules:
            return {}
        return self._texts_of(rules, known=self.for_all)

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
        """Return the skills of the store's folders above these files."""
        return _one_for_each_name(self._skills_in(self._folders_with_a_set_up(filter(_is_inside_store, paths))))

    def _skills_in(self, outermost_first: list[str]) -> list[Skill]:
        folders = outermost_first[::-1]
        found = [skill for folder in folders for skill in self.skill_finder.skills_in(folder)]
        return found + [skill_of(rule) for rule in self.rules_in(folders) if rule.when in ("on_request", "if_named")]

    @cached_property
    def _set_up_files(self) -> list[str]:
        """Return the committed files that belong to any tool's set-up."""
        return list(Tree(self._store, self._store.files).paths.matching(_is_part_of_a_set_up))

    def every_skill(self) -> list[Skill]:
        return _one_for_each_name([*self.skills, *self.inner_skills(self._set_up_files)])

    def every_rule(self) -> list[RuleFile]:
        return self.rules_in([*self._top_folders, *self._folders_with_a_set_up(self._set_up_files)])

    def new_texts_of(self, rule: RuleFile) -> dict[str, str]:
        """Return what the rule adds to those that every agent gets."""
        return self._texts_of([rule], known=self.for_all)

    def with_imports(self, rule: RuleFile) -> dict[str, str]:
        return self._rule_finder.with_imports(rule)


def _is_part_of_a_set_up(path: str) -> bool:
    return not _FIRST_NAMES.isdisjoint(path.split("/"))


def _one_for_each_name(skills: list[Skill]) -> list[Skill]:
    by_name: dict[str, Skill] = {}
    for skill in skills:
        by_name.setdefault(skill.name, skill)
    return list(by_name.values())


def _is_inside_store(path: str) -> bool:
    folders = path.split("/")[:-1]
    return not is_too_deep(path) and "\0" not in path and {"", ".", ".."}.isdisjoint(folders)


def _lines_that_count(text: str) -> list[str]:
    """Leave out blank lines, headings, comments and lines that only import."""
    lines = [line.strip() for line in text.split("\n")]
    lines = [line for line in lines if line and not _ONLY_AN_IMPORT.fullmatch(line)]
    return [line for line in lines if not line.startswith(("#", "<!--"))] or lines
