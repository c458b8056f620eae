"""The tool read_skill."""

import posixpath
from difflib import get_close_matches
from functools import partial

from pydantic import Field

from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.errors import CallError
from l2mac_tui.prompting.house_rules import is_named, text_of_skill, users_words
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document
from l2mac_tui.team import skills
from l2mac_tui.team.skills import SKILL_FILE, Skill
from l2mac_tui.team.team import Team
from l2mac_tui.text import brief_list
from l2mac_tui.tools.arguments import NonEmptyText
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.paging import PAGE_LINES, page_of

_MOST_SKILLS_LISTED = 60


class ReadSkill(Tool):
    """Read a skill, or with path another of its files."""

    name = "read_skill"
    kind = "skill"
    roles = EVERY_ROLE
    skill: NonEmptyText = Field(alias="name", max_length=200)
    path: str = ""
    offset: int = Field(1, ge=0)

    @classmethod
    def is_of_use(cls, store: FileStore) -> bool:
        return bool(Team(store).every_skill())

    async def run(self, ctx: CallContext) -> None:
        text = await ctx.workspace.call(partial(self._read, words=users_words(ctx.state)))
        ctx.answer(page_of(text, self.offset, PAGE_LINES, ctx.room).text)

    def _read(self, store: FileStore, words: list[str]) -> str:
        team = Team(store)
        skill = self._chosen(team.every_skill(), words)
        path = self.path.strip().removeprefix(f"{posixpath.dirname(skill.path)}/") or SKILL_FILE
        if not skill.folder or path == SKILL_FILE:
            return text_of_skill(team, skill)
        return Document.of(team.skill_finder.read(skill.folder, path), path).shown

    def _chosen(self, known: list[Skill], words: list[str]) -> Skill:
        wanted = self.skill.lstrip("/$").lower()
        matches = [skill for skill in known if skill.name.lower() == wanted]
        matches = matches or [skill for skill in known if wanted in _other_names_of(skill)]
        if len(matches) != 1:
            names = [skill.name for skill in matches or known if not skill.only_if_named]
            names = list(dict.fromkeys([*get_close_matches(wanted, names), *names]))
            raise CallError(f"There is no one skill {self.skill}. There are: {brief_list(names, _MOST_SKILLS_LISTED)}.")
        [skill] = matches
        if skill.only_if_named and not any(is_named(name, words) for name in _other_names_of(skill)):
            raise CallError(f"The skill {skill.name} is only for when the user asks for it by name.")
        return skill


def _other_names_of(skill: Skill) -> set[str]:
    names = {skill.short_name.lower()}
    if skill.folder:
        names.add(posixpath.basename(posixpath.dirname(skill.path)).lower())
    return names


def users_skills_as_resources() -> Resources:
    """Return what lets a command run the scripts of the skills in the user's home, and not read their secrets."""
    folders = skills.users_skill_folders()
    mounts = []
    for folder in folders:
        for name in filter(skills.is_hidden, skills.files_of(folder)):
            file = folder / name
            if file.is_dir() and not file.is_symlink():
                mounts.append(Mount(file))
            elif not file.is_symlink():
                mounts.append(Mount(file, content=b""))
    return Resources(readable=tuple(folders), mounts=tuple(mounts))
