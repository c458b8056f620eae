"""Reads from a task and a branch's name what they say about the ticket. Nothing is guessed."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from l2mac_tui.text import one_line

KEY = r"[A-Z][A-Z0-9]{1,9}-\d+"  # as Jira and Linear name a ticket
_LONGEST_TITLE = 100
_READ = 20_000  # characters of the task
_FIELD = re.compile(r"([a-z][a-z -]*):\t(.*)")  # in a pipe, `gh issue view` begins with such lines
_ANY_KEY = re.compile(rf"(?<![A-Za-z0-9]){KEY}(?![A-Za-z0-9]|\.\d)", re.IGNORECASE)
_NUMBER_IN_TITLE = re.compile(r"(?:^\W{0,2}#|\b(?:issue|ticket|fix|fixes|closes?|resolves?):? #)(\d+)\b", re.IGNORECASE)
_NUMBER_IN_BRANCH = re.compile(r"(?:(?:^|/)(?:issues?|gh)[-/]?(\d+)\b)|(?:(?:^|/)(\d+)-[a-z])", re.IGNORECASE)
# These look like keys, and name standards and products.
_NOT_PROJECTS = {
    "AES", "BASE", "CVE", "CWE", "ECMA", "ES", "GPT", "HTTP", "IEEE", "ISO", "LATIN", "MD", "PEP", "RFC", "RSA", "SHA",
    "TLS", "UCS", "UTF",
}  # fmt: skip


@dataclass(frozen=True)
class Ticket:
    title: str  # empty if the task does not begin with a short line
    issue: str  # its number, if the task is an issue as `gh` prints it
    number: str  # that, or a number that the title or the branch's name gives it
    is_bug: bool
    _texts: tuple[str, str, str]  # the branch's name, the title and the task

    def key(self, projects: Collection[str]) -> str:
        """Return a key such as SHOP-12, or nothing. `projects` are those that the repository's history names."""
        for text in self._texts:
            for key in _ANY_KEY.findall(text):
                if _project_of(key).upper() in projects:
                    return str(key).upper()
        # Another project's key counts only where a ticket's would stand.
        branch, title, _task = self._texts
        for text in (*branch.split("/"), title.lstrip("[")):
            found = re.match(KEY, text)
            if found and _project_of(found[0]) not in _NOT_PROJECTS:
                return found[0]
        return ""


def _project_of(key: str) -> str:
    return key.partition("-")[0]


def read_ticket(task: str, branch: str) -> Ticket:
    task = task[:_READ]
    fields = _fields_of(task)
    title = one_line(fields.get("title") or _title_of(task))
    issue = fields.get("number", "").strip()
    if not issue.isdecimal():
        issue = ""
    number = issue or _number_in(_NUMBER_IN_BRANCH, branch) or _number_in(_NUMBER_IN_TITLE, title)
    kinds = " ".join(fields.get(name, "") for name in ("labels", "type", "issue-type"))
    is_bug = bool(re.search(r"\bbug\b", kinds, re.IGNORECASE) or re.match(r"(bug|hot)?fix/|bug/", branch))
    return Ticket(title, issue, number, is_bug, (branch, title, task))


def _fields_of(task: str) -> dict[str, str]:
    fields = {}
    for line in task.split("\n"):
        found = _FIELD.fullmatch(line)
        if not found:
            break
        fields[found[1]] = found[2]
    return fields


def _title_of(task: str) -> str:
    first_line = task.strip().partition("\n")[0]
    if re.match(r"[-*+] |\d+[.)] |```|<|---", first_line):
        return ""
    without_heading_marks = re.sub(r"^#+ +", "", first_line)
    first_sentence = re.split(r"(?<=[a-z0-9`)]{2})\. +(?=[A-Z])", without_heading_marks)[0]
    if len(first_sentence) > _LONGEST_TITLE:
        return ""
    return first_sentence.rstrip(".: ")


def _number_in(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.search(text)
    if not found:
        return ""
    return next(group for group in found.groups() if group)
