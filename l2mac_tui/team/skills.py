"""Finds skills: folders with a SKILL.md, in the repository or in the user's home."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from l2mac_tui.errors import CallError
from l2mac_tui.store import agent_files
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.worktree.name_rules import is_dependency, is_secret, is_template, looks_secret
from l2mac_tui.store.worktree.paths import confine, is_git_internal
from l2mac_tui.team.front_matter import parse_page
from l2mac_tui.team.rule_files import RuleFile, Unused
from l2mac_tui.text import decoded, one_line

SKILL_FILE = "SKILL.md"
_USERS_PLACES = (".agents/skills", ".claude/skills")
PLACES = (*_USERS_PLACES, ".github/skills", ".cursor/skills", ".codex/skills", ".gemini/skills", ".cline/skills")
_DEEPEST_GROUP = 3  # some teams sort their skills into folders
_MOST_SKILLS = 500  # in one place
_MOST_FILES = 2000  # of one skill
_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: str  # of its main file, as a command would name it
    folder: Path | None  # where it really is. A rule that is read on request has none
    only_if_named: bool  # its authors do not want a model to choose it

    @property
    def short_name(self) -> str:
        """Return the name without the folder that the skill is for."""
        return self.name.rpartition(":")[2]


def skill_of(rule: RuleFile) -> Skill:
    """A rule that holds only on request is a skill in all but name."""
    folder, file_name = posixpath.split(rule.path)
    name = file_name.partition(".")[0]
    if name == "RULE":  # Cursor's rules can be folders, as skills are
        name = posixpath.basename(folder)
    description = one_line(rule.page.text("description"), _LONGEST_DESCRIPTION)
    return Skill(name, description, rule.path, None, only_if_named=rule.when == "if_named")


def users_skill_folders() -> list[Path]:
    found = [folder for place in _USERS_PLACES for folder in _skill_folders(Path.home() / place)]
    return list(dict.fromkeys(folder.resolve() for folder in found if (folder / SKILL_FILE).is_file()))


def _skill_folders(place: Path, depth: int = 1) -> Iterator[Path]:
    """Yield the folders that have a skill, and the links that were meant to lead to one."""
    entries: list[Path] = []
    with suppress(OSError):
        entries = sorted(place.iterdir())
    for entry in entries[:_MOST_SKILLS]:
        if entry.name.startswith("."):
            continue
        if os.path.lexists(entry / SKILL_FILE) or not os.access(entry, os.F_OK):
            yield entry
        elif depth < _DEEPEST_GROUP and not (depth > 1 and entry.is_symlink()):
            yield from _skill_folders(entry, depth + 1)


class SkillFinder:
    """Use it on the store's thread. It looks in the user's own folder, since teams install skills where git ignores."""

    def __init__(self, store: FileStore) -> None:
        self._store = store.home
        self.unused: list[Unused] = []

    def skills_in(self, folder: str) -> list[Skill]:
        skills = []
        for place in PLACES:
            path = f"{self._store.root}/{folder}/{place}"
            if not os.access(path, os.F_OK):
                continue
            for entry in _skill_folders(Path(path)):
                name = os.path.relpath(entry, self._store.root)
                try:
                    confine(self._store.repository, name, writing=False)
                    skills.append(self._skill_at(entry, name))
                except CallError as error:
                    self.unused.append(Unused.for_error(name, error))
        return skills

    def users_skills(self) -> list[Skill]:
        skills = []
        for folder in users_skill_folders():
            try:
                skills.append(self._skill_at(folder, str(folder)))
            except CallError as error:
                self.unused.append(Unused.for_error(str(folder), error))
        return skills

    def _skill_at(self, entry: Path, name: str) -> Skill:
        if not os.access(entry, os.F_OK):
            raise CallError("it is a link that leads nowhere")
        folder = entry.resolve()
        page = parse_page(decoded(self.read(folder, SKILL_FILE)))
        first_paragraph = next((part for part in page.body.split("\n\n") if not part.startswith("#")), "")
        return Skill(
            name=one_line(page.text("name") or entry.name, _LONGEST_NAME),
            description=one_line(page.text("description") or first_paragraph, _LONGEST_DESCRIPTION),
            path=f"{name}/{SKILL_FILE}",
            folder=folder,
            only_if_named=page.word("disable-model-invocation") == "true",
        )

    def read(self, folder: Path, name: str) -> bytes:
        """Return a file of the skill in this folder. A link may lead out of it only to what any agent may read."""
        store = self._store
        if "\0" in name:
            raise CallError("That is not a usable path.")
        file = Path(os.path.realpath(folder / name))
        is_in_repository = file.is_relative_to(store.repository.top)
        in_store = os.path.relpath(file, store.root)
        if is_in_repository:
            agent_files.check_not_denied(store, in_store, is_set_up=file.is_relative_to(folder))
        if in_store not in store.files:
            holder = self._skill_with(file, folder)
            if not holder and is_in_repository:
                agent_files.locate(store, in_store)
            elif not holder or is_hidden(file.relative_to(holder).as_posix()):
                raise CallError(f"{name} is not among the skill's files, or its name suggests a secret.")
        data = agent_files.read_at(file, name)
        if data is None:
            raise CallError(f"The skill has no file {name}.")
        return data

    def _skill_with(self, file: Path, folder: Path) -> Path | None:
        """Return the folder of this skill, or of another of the user's, if it holds the file."""
        top = self._store.repository.top
        folders = [folder]
        if not file.is_relative_to(top):
            folders = users_skill_folders()
        elif folder == top or is_secret(os.path.relpath(folder, top)):  # a link to there would open all that is ignored
            return None
        return next((each for each in folders if file.is_relative_to(each)), None)


def is_hidden(path: str) -> bool:
    """Tell whether a file of a skill that is not committed is kept from agents. The path starts at the skill."""
    name = posixpath.basename(path)
    if is_template(name):
        return False
    is_settings = name.endswith((".json", ".txt", ".yaml", ".yml", ".toml", ".pickle")) or "." not in name[1:]
    return is_git_internal(path) or is_secret(path) or (is_settings and looks_secret(name))


def files_of(folder: Path) -> list[str]:
    """List a skill's files, hidden ones too, without those of its installed packages."""
    paths: list[str] = []
    for parent, subfolders, files in os.walk(folder):
        if ".git" in subfolders:
            files.append(".git")
        subfolders[:] = [name for name in subfolders if not is_dependency(name) and name not in (".git", ".venv")]
        paths += [os.path.relpath(f"{parent}/{name}", folder) for name in files]
        if len(paths) > _MOST_FILES:
            break
    return sorted(paths)
