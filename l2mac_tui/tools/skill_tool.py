"""The tool read_skill."""

import posixpath
from difflib import get_close_matches
from functools import partial

from pydantic import Field

from l2mac_tui.domains import prompt
from l2mac_tui.environment.resources import Mount, Resources
from l2mac_tui.errors import CallError
from l2mac_tui.prompting.house_rules import is_named, users_words
from l2mac_tui.prompting.pages import sections
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.reading.document import Document
from l2mac_tui.team import skills
from l2mac_tui.team.front_matter import parse_page
from l2mac_tui.team.skills import SKILL_FILE, Skill
from l2mac_tui.team.team import Team
from l2mac_tui.text import brief_list
from l2mac_tui.tools.arguments import NonEmptyText
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.paging import PAGE_LINES, page_of

_MOST_FILES_LISTED = 15
_MOST_SKILLS_LISTED = 60
_OWN_FOLDER = ("${CLAUDE_SKILL_DIR}", "{baseDir}")  # the other tools put the skill's folder in place of these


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
        heading, text = await ctx.workspace.call(partial(self._read, words=users_words(ctx.state)))
        page = page_of(text, self.offset, PAGE_LINES, ctx.room - len(heading.encode(errors="replace")))
        ctx.answer(f"{heading}\n{page.text}".strip("\n"))

    def _read(self, store: FileStore, words: list[str]) -> tuple[str, str]:
        """Return a line that says where the skill is, and the text."""
        team = Team(store)
        skill = self._chosen(team.every_skill(), words)
        if not skill.folder:
            rule = next(rule for rule in team.every_rule() if rule.path == skill.path)
            return "", sections(team.with_imports(rule))

        folder = posixpath.dirname(skill.path)
        path = self.path.strip().removeprefix(f"{folder}/") or SKILL_FILE
        text = Document.of(team.skill_finder.read(skill.folder, path), path).shown
        if path != SKILL_FILE:
            return "", text
        for placeholder in _OWN_FOLDER:
            text = text.replace(placeholder, folder)
        others = [name for name in skills.files_of(skill.folder) if name != SKILL_FILE and not skills.is_hidden(name)]
        heading = ""
        if others:
            heading = prompt("skills_files", folder=folder, files=brief_list(others, _MOST_FILES_LISTED))
        return heading, parse_page(text).body

    def _chosen(self, known: list[Skill], words: list[str]) -> Skill:
        wanted = self.skill.lstrip("/$").lower()
        by_name = {posixpath.basename(posixpath.dirname(skill.path)).lower(): skill for skill in known if skill.folder}
        by_name |= {skill.name.lower(): skill for skill in known}
        skill = by_name.get(wanted)
        if skill and skill.only_if_named and not is_named(wanted, words):
            raise CallError(f"The skill {skill.name} is only for when the user asks for it by name.")
        if skill:
            return skill
        names = [skill.name for skill in known if not skill.only_if_named]
        names = list(dict.fromkeys([*get_close_matches(wanted, names), *names]))
        raise CallError(f"There is no skill {self.skill}. There are: {brief_list(names, _MOST_SKILLS_LISTED)}.")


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
