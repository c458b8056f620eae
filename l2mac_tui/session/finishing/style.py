"""Learns a repository's style of commit message from its history. What is not clearly its habit is left unset."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from l2mac_tui.session.finishing.ticket import KEY
from l2mac_tui.store.git.past_commits import PastCommit

TYPES = ("feat", "fix", "docs", "test", "refactor", "perf", "style", "build", "ci", "chore", "revert")
_OTHER_SPELLINGS = ("feature", "bugfix", "doc", "tests")
_RECENT = 50  # commits that show today's habits. Older ones only add scopes and areas
_FEWEST = 3
_MOST_OF_THEM = 0.7
_MOST_PREFIXES = 0.6  # even a strict project has many commits without one
_WIDTHS = (72, 80, 100)
_NEARLY_FULL_LINE = 50
_MOST_PATHS = 40  # a commit of more files says little about any one of them

_BY_A_TOOL = re.compile(r'(Merge|Revert "|fixup!|squash!|Initial commit|(Release )?v?\d+\.\d+\S*$)')
_BOT = re.compile(r"\[bot\]|\bbot$|^(dependabot|renovate)", re.IGNORECASE)
TICKET = re.compile(
    rf"(?P<before>[\[(]?)(?:(?P<mark>#|gh-|GH-)(?P<number>\d+)|(?P<key>{KEY}))(?P<after>[\])]?(?::| -)? +)"
)
_TYPE = re.compile(r"(?P<type>[A-Za-z]+)(?:\((?P<scope>[^()]+)\))?!?: +")
_AREA = re.compile(r"(?P<area>[\w.@/{}*+-]+(?:, ?[\w.@/{}*+-]+)*): +|\[(?P<in_brackets>[\w./-]+)\] +")
_PULL_REQUEST_NUMBER = re.compile(r" \(#\d+\)$")  # GitHub adds it when it merges


class Subject(NamedTuple):
    """A commit's first line, taken apart."""

    words: str
    ticket_form: str = ""  # such as "[{key}] " or "#{number}: "
    project: str = ""  # of the ticket's key
    type: str = ""
    scope: str = ""
    area: str = ""
    area_form: str = ""  # "{}: " or "[{}] "


class Example(NamedTuple):
    """The scope or area that a past commit gave to these files."""

    name: str
    paths: tuple[str, ...]


@dataclass(frozen=True)
class Style:
    """With every field at its default, a message stays as it is."""

    ticket_form: str = ""
    projects: frozenset[str] = frozenset()
    types: tuple[str, ...] = ()  # of Conventional Commits; none if the repository does not use those
    has_more_fixes: bool = False  # than features
    scope_use: Literal["never", "sometimes", "always", "ticket"] = "never"
    allowed_scopes: tuple[str, ...] = ()  # none means any
    area_form: str = ""
    examples: tuple[Example, ...] = ()
    case: Literal["lower", "strictly lower", "upper"] | None = None  # of the first word after any prefix
    full_stop: bool | None = None
    signed_off: bool = False
    body_width: int = 0
    subject_width: int = 0


def parse_subject(line: str) -> Subject:
    subject = Subject(_PULL_REQUEST_NUMBER.sub("", line))
    ticket = TICKET.match(subject.words)
    if ticket:
        name = "{key}" if ticket["key"] else ticket["mark"] + "{number}"
        subject = Subject(
            words=subject.words[ticket.end() :],
            ticket_form=f"{ticket['before']}{name}{ticket['after'].rstrip()} ",
            project=(ticket["key"] or "").partition("-")[0],
        )

    words = subject.words
    area = _AREA.match(words)
    if area:
        form = "{}: " if area["area"] else "[{}] "
        subject = subject._replace(words=words[area.end() :], area=area["area"] or area["in_brackets"], area_form=form)
    # A line such as "docs: ..." has both a type and an area. The other commits tell which is meant.
    typed = _TYPE.match(words)
    if typed and (typed["scope"] or typed["type"].lower() in (*TYPES, *_OTHER_SPELLINGS)):
        subject = subject._replace(words=words[typed.end() :], type=typed["type"], scope=typed["scope"] or "")
    return subject


def learn_style(history: Sequence[PastCommit], *, is_conventional: bool = False) -> Style:
    """`is_conventional` means that the repository declares Conventional Commits, whatever its history shows."""
    commits = [commit for commit in history if not _BOT.search(commit.author) and not _BY_A_TOOL.match(commit.subject)]
    subjects = [parse_subject(commit.subject) for commit in commits]
    recent = subjects[:_RECENT]

    types: tuple[str, ...] = ()
    area_form = ""
    if is_conventional or _uses_types(recent):
        types = _types_of(subjects)
        names = [subject.scope for subject in subjects]
        recent = [subject for subject in recent if subject.type]
    else:
        area_form = _usual_form([subject.area_form for subject in recent])
        names = [subject.area for subject in subjects]

    return Style(
        ticket_form=_usual_form([subject.ticket_form for subject in recent]),
        projects=_projects_of(subjects),
        types=types,
        has_more_fixes=_has_more_fixes(subjects),
        scope_use=_scope_use(recent),
        area_form=area_form,
        examples=_examples(commits, names),
        case=_case_of(recent),
        full_stop=_habit([subject.words.endswith(".") for subject in recent]),
        signed_off=bool(_habit(["\nSigned-off-by: " in f"\n{commit.body}" for commit in commits[:_RECENT]])),
        body_width=_body_width(commits[:_RECENT]),
    )


def _habit(answers: Sequence[bool], share: float = _MOST_OF_THEM) -> bool | None:
    """Return the answer that most commits give, or None if they are too few or disagree."""
    if len(answers) < _FEWEST:
        return None
    for answer in (True, False):
        if answers.count(answer) >= share * len(answers):
            return answer
    return None


def _usual_form(forms: Sequence[str]) -> str:
    """Return the most common form of a prefix, if most commits have that prefix at all."""
    if not _habit([bool(form) for form in forms], _MOST_PREFIXES):
        return ""
    return Counter(filter(None, forms)).most_common(1)[0][0]


def _uses_types(subjects: Sequence[Subject]) -> bool:
    if not _habit([bool(subject.type) for subject in subjects], _MOST_PREFIXES):
        return False
    # Areas are often called docs, test or build, and never feat or chore.
    return any(subject.scope or subject.type.lower().startswith(("feat", "fix", "chore")) for subject in subjects)


def _types_of(subjects: Sequence[Subject]) -> tuple[str, ...]:
    """Return the types as the repository spells them, the most common first, and then the usual ones."""
    seen = Counter(subject.type for subject in subjects if subject.type)
    common = [name for name, _ in seen.most_common()]
    usual = list(TYPES)
    if common and common[0].istitle():
        usual = [name.title() for name in TYPES]
    return tuple(dict.fromkeys([*common, *usual]))


def _has_more_fixes(subjects: Sequence[Subject]) -> bool:
    types = Counter(subject.type.lower() for subject in subjects)
    return types["fix"] >= _FEWEST and types["fix"] > types["feat"] + types["feature"]


def _projects_of(subjects: Sequence[Subject]) -> frozenset[str]:
    projects = {subject.project for subject in subjects if subject.project}
    projects.update(subject.scope.partition("-")[0] for subject in subjects if re.fullmatch(KEY, subject.scope))
    return frozenset(projects)


def _scope_use(subjects: Sequence[Subject]) -> Literal["never", "sometimes", "always", "ticket"]:
    scopes = [subject.scope for subject in subjects if subject.scope]
    if not scopes:
        return "never"
    if _habit([bool(re.fullmatch(KEY, scope)) for scope in scopes]):
        return "ticket"
    return "sometimes"


def _examples(commits: Sequence[PastCommit], names: Sequence[str]) -> tuple[Example, ...]:
    """Return what each commit called its files. One with no name counts too, as a vote for giving none."""
    examples = []
    for commit, name in zip(commits, names, strict=True):
        names_a_ticket = re.search(rf"{KEY}|#\d|^\d+$", name)
        names_several = "," in name
        if len(commit.paths) <= _MOST_PATHS and not names_a_ticket and not names_several:
            examples.append(Example(name, commit.paths))
    return tuple(examples)


def _case_of(subjects: Sequence[Subject]) -> Literal["lower", "upper"] | None:
    first_words = [subject.words.partition(" ")[0] for subject in subjects]
    ordinary = [word for word in first_words if word.isalpha() and word[1:].islower()]
    is_lower = _habit([word.islower() for word in ordinary])
    if is_lower is None:
        return None
    return "lower" if is_lower else "upper"


def _body_width(commits: Sequence[PastCommit]) -> int:
    """Return the column at which bodies are wrapped, or 0 if they are not. With no clear habit, it is the usual one."""
    widths = [width for width in (_width_of_prose(commit.body) for commit in commits) if width]
    are_wrapped = _habit([width <= _WIDTHS[-1] for width in widths])
    if are_wrapped is None:
        return _WIDTHS[0]
    if not are_wrapped:
        return 0
    return next(limit for limit in _WIDTHS if limit == _WIDTHS[-1] or _habit([width <= limit for width in widths]))


def _width_of_prose(body: str) -> int:
    """Return the length of the body's longest sentence line, or 0 if it is too short to show whether it is wrapped."""
    lines = [line for line in body.split("\n") if not re.search(r"^\s|://|^[\w-]+: ", line)]
    longest = max(map(len, lines), default=0)
    is_wrapped = any(len(line) >= _NEARLY_FULL_LINE and following[:1].isalpha() for line, following in pairwise(lines))
    if is_wrapped or longest > _WIDTHS[-1]:
        return longest
    return 0
