"""Writes the title and the body of the pull request for a finished branch."""

import re
from typing import NamedTuple

from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import pull_request, pull_request_template
from l2mac_tui.session.finishing.messages import Change, publishable
from l2mac_tui.session.finishing.squash import USERS_TYPE, Squashed
from l2mac_tui.store.git.objects import Objects
from l2mac_tui.store.git.past_commits import CommittedFiles

_TEMPLATE_FOLDERS = (".github", "", "docs")  # where GitHub looks, in its order
_TEMPLATE = re.compile(r"pull_request_template(\.(md|markdown|txt))?", re.IGNORECASE)
_TASK_OF_A_PROGRAM = "Carry out the program"
_LONGEST_BODY = 65_000  # GitHub refuses more than 65,536 characters


class Proposal(NamedTuple):
    title: str
    body: str


def propose(
    objects: Objects, state: State, squashed: Squashed, about_hooks: list[str], *, is_as_checked: bool
) -> Proposal:
    """`is_as_checked` means that the branch has the run's own files, which no hook or later commit has changed."""
    wording = squashed.wording
    change = _whole_change(objects, squashed)
    sections = pull_request.sections(state, about_hooks, issue=wording.ticket.issue)
    # The template comes from before the run, so that no agent has a say in it.
    template = _template(CommittedFiles(objects.repository, squashed.base), wording.type_of(change))
    tests_pass = is_as_checked and pull_request.have_tests_passed(state)
    body = pull_request_template.fill(template, sections, tests_pass=tests_pass)

    ending = pull_request.signature(state)
    body = publishable(body)
    if len(body) > _LONGEST_BODY:
        body = body[:_LONGEST_BODY].rpartition("\n")[0]
        ending = f"The rest is too long for GitHub. {ending}"
    return Proposal(wording.title(change), f"{body}\n\n{ending}\n")


def _whole_change(objects: Objects, squashed: Squashed) -> Change:
    """Describe all commits as one: by the only instruction, or by the task's title, or by the first instruction."""
    wording = squashed.wording
    changes = [each.change for each in squashed.commits if each.change and each.change.known_type != USERS_TYPE]
    if len(changes) == 1:
        return changes[0]
    title = wording.ticket.title
    if changes and title in ("", _TASK_OF_A_PROGRAM):
        title = changes[0].title
    types = {wording.type_of(change) for change in changes}
    title = title or objects.label_of(squashed.tip).subject
    # If the commits are squashed, this title decides the next version, so a feature counts above a fix.
    known_type = next((name for name in ("feat", "fix") if name in types), "")
    return Change(title, known_type=known_type).with_files(objects.differences(squashed.base, squashed.tip))


def _template(files: CommittedFiles, kind: str) -> str:
    """Return the repository's template, or nothing. `kind` is a type such as "fix", which chooses among several."""
    paths = []
    for folder in _TEMPLATE_FOLDERS:
        paths += [f"{folder}/{name}".lstrip("/") for name in files.names_in(folder) if _TEMPLATE.fullmatch(name)]
    for path in paths:
        text = files.text(path)
        if text.strip():
            return text
    for folder in paths:
        names = [name for name in files.names_in(folder) if name.lower().endswith((".md", ".txt"))]
        if len(names) > 1:
            names = _named_for(kind, names) or _named_for("default", names) or _named_for("pull_request", names)
        if names:
            return files.text(f"{folder}/{names[0]}")
    return ""


def _named_for(word: str, names: list[str]) -> list[str]:
    words = (word, "bug") if word == "fix" else (word,)
    return [name for name in names if any(each in name.lower() for each in words)]
