"""Writes commit messages and a pull request's title in the repository's style."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from l2mac_tui.config.credentials import cut_out, keys_in, redact
from l2mac_tui.evaluator.suites.file_kinds import is_code, is_for_tests, suffix_of
from l2mac_tui.session.finishing.areas import area_for, scope_for
from l2mac_tui.session.finishing.style import TICKET, Style, Subject, parse_subject
from l2mac_tui.session.finishing.ticket import Ticket
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.text import one_line, printable, sendable, shorten

_GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_LIST_MARK = re.compile(r" *(?:[-*+]|\d+[.)]) +")
_SHORTEST_WIDTH = 20
_CI_FILE = re.compile(r"\.github/(workflows|actions)/|\.circleci/|\.gitlab-ci\.yml|\.travis\.yml|Jenkinsfile")
_BUILD_FILE = re.compile(
    r"(.*/)?(package(-lock)?\.json|.*\.lock|pnpm-lock\.yaml|pyproject\.toml|requirements.*\.txt|go\.(mod|sum)"
    r"|Cargo\.toml|pom\.xml|.*\.gradle(\.kts)?|Makefile|CMakeLists\.txt|Dockerfile)"
)
# The type that a title's first word shows.
_TYPE_BY_VERB = {
    **dict.fromkeys(("fix", "repair", "correct", "prevent", "stop", "avoid", "resolve", "guard", "bug"), "fix"),
    **dict.fromkeys(("refactor", "rename", "move", "extract", "simplify", "split", "inline", "tidy"), "refactor"),
    **dict.fromkeys(("speed", "optimize", "optimise"), "perf"),
    **dict.fromkeys(("bump", "upgrade"), "chore"),
}
_VERBS_OF_A_FEATURE = (
    "add", "allow", "build", "create", "enable", "expose", "give", "implement", "introduce", "let", "offer", "provide",
    "show", "support", "write",
)  # fmt: skip
_SPEAKS_OF_A_FAULT = re.compile(r"\b(fix|bug|crash|broken|wrong|incorrect|leak|regression|fails?\b)", re.IGNORECASE)
# What else a repository may call a type, or use in its place.
_SPELLINGS = {
    "feat": ("feat", "feature"),
    "fix": ("fix", "bugfix"),
    "docs": ("docs", "doc"),
    "test": ("test", "tests"),
}
_TYPES_FOR_ANYTHING = ("chore", "refactor", "feat")


def publishable(text: str) -> str:
    """Return the text without control characters, and without any secret that we know of."""
    return printable(sendable(cut_out(keys_in(_GITHUB_TOKENS), redact(text))))


class Change(NamedTuple):
    """What a commit or a whole pull request does."""

    title: str
    summary: str = ""
    paths: Sequence[str] = ()  # from the top
    adds_code: bool = False  # it has a new source file that is no test
    known_type: str = ""  # such as "fix" for a fault that the reviewer found

    def with_files(self, differences: Differences) -> "Change":
        new = [path for path, (before, _after) in differences.items() if not before]
        adds_code = any(is_code(path) and not is_for_tests(path) for path in new)
        return self._replace(paths=list(differences), adds_code=adds_code)


@dataclass(frozen=True)
class Wording:
    style: Style
    ticket: Ticket

    def message(self, change: Change, author: str) -> str:
        """Return a commit's message. `author` is a name with an address, or empty if git does not know the user."""
        subject = self.subject(change)
        paragraphs = [publishable(change.summary)]
        width = self.style.subject_width
        if width and len(subject) > width:
            subject = _cut_at_a_word(subject, width)
            paragraphs.insert(0, publishable(change.title))
        if self.style.body_width:
            paragraphs = [_wrap(paragraph, self.style.body_width) for paragraph in paragraphs]
        if self.style.signed_off and author:
            paragraphs.append(f"Signed-off-by: {author}")
        return "\n\n".join(filter(None, [subject, *paragraphs])) + "\n"

    def title(self, change: Change) -> str:
        """Return a pull request's title, which becomes the subject if its commits are squashed."""
        subject = self.subject(change)
        return _cut_at_a_word(subject, self.style.subject_width or len(subject))

    def subject(self, change: Change) -> str:
        style = self.style
        title = one_line(publishable(change.title))
        ticket_prefix = self._ticket_prefix()
        if ticket_prefix:
            title = _without_ticket(title, ticket_prefix)

        given = parse_subject(title)
        if given.ticket_form:  # that is no prefix of ours, so it stays among the words
            given = Subject(title)
        prefix = ""
        if style.types:
            prefix = self._type_prefix(change, given)
            if given.type:
                title = given.words
        elif style.area_form and given.area:  # the instruction's author has followed the style already
            prefix = style.area_form.format(given.area)
            title = given.words
        elif style.area_form and change.paths:
            prefix = style.area_form.format(one_line(area_for(style, change.paths)))
        return ticket_prefix + prefix + _with_ending(style, _with_case(style, title))

    def _ticket_prefix(self) -> str:
        form = self.style.ticket_form
        name = self.ticket.number
        if "{key}" in form:
            name = self.ticket.key(self.style.projects)
        if not name:
            return ""
        return form.format(key=name, number=name)

    def _type_prefix(self, change: Change, given: Subject) -> str:
        style = self.style
        kind = _as_spelled(given.type.lower() or self.type_of(change), style.types)
        scope = given.scope
        if not scope and style.scope_use == "ticket":
            scope = self.ticket.key(style.projects)
        elif not scope and change.paths:
            scope = one_line(scope_for(style, change.paths))
        repeats_type = scope == kind and style.scope_use != "always"
        mark = "!" if re.match(r"\w+(\([^()]*\))?!:", change.title) else ""  # its author says that it breaks something
        if not scope or repeats_type:
            return f"{kind}{mark}: "
        return f"{kind}({scope}){mark}: "

    def type_of(self, change: Change) -> str:
        """Return the type of a Conventional Commit: by its files if they are all of one kind, and else by its words."""
        kinds_of_file: dict[str, Callable[[str], object]] = {
            "test": is_for_tests,
            "ci": _CI_FILE.match,
            "build": _BUILD_FILE.fullmatch,
            "docs": _is_document,
        }
        for kind, is_of_kind in kinds_of_file.items():
            if change.paths and all(map(is_of_kind, change.paths)):
                return kind
        if change.known_type:
            return change.known_type
        return self._type_by_words(change)

    def _type_by_words(self, change: Change) -> str:
        """Go by the change's own title, then by the task's, and at last by what the repository mostly does."""
        verb = _verb_of(change.title)
        if verb in _TYPE_BY_VERB:
            return _TYPE_BY_VERB[verb]
        if self.ticket.is_bug:
            return "fix"
        if verb in _VERBS_OF_A_FEATURE or change.adds_code:
            return "feat"
        if _SPEAKS_OF_A_FAULT.search(f"{change.title} {self.ticket.title}"):
            return "fix"
        if self.style.has_more_fixes and _verb_of(self.ticket.title) not in _VERBS_OF_A_FEATURE:
            return "fix"
        return "feat"


def _without_ticket(title: str, ticket_prefix: str) -> str:
    """Remove the ticket from the start of a title, if the prefix names that same ticket."""
    in_title = TICKET.match(title)
    in_prefix = TICKET.match(ticket_prefix)
    if in_title and in_prefix and in_title.group("key", "number") == in_prefix.group("key", "number"):
        return title[in_title.end() :]
    return title


def _verb_of(title: str) -> str:
    return parse_subject(title).words.partition(" ")[0].lower()


def _is_document(path: str) -> bool:
    return suffix_of(path) in ("md", "mdx", "rst", "adoc") or path.startswith(("docs/", "doc/"))


def _as_spelled(kind: str, types: Sequence[str]) -> str:
    """Return the repository's own word for the type, or the nearest type that it allows."""
    for names in (_SPELLINGS.get(kind, (kind,)), *((name,) for name in _TYPES_FOR_ANYTHING)):
        for name in types:
            if name.lower() in names:
                return name
    return types[0]


def _with_case(style: Style, words: str) -> str:
    first, space, rest = words.partition(" ")
    is_ordinary_word = bool(re.fullmatch(r"[^\W\d_]+(-[^\W\d_]+)*[,:]?", first)) and first[1:] == first[1:].lower()
    if is_ordinary_word and style.case == "upper":
        return first.capitalize() + space + rest
    if is_ordinary_word and style.case:
        return first.lower() + space + rest
    if style.case == "strictly lower" and first[:1].isupper():
        return f"`{first}`{space}{rest}"  # a name keeps its capitals, which commitlint allows only between quotes
    return words


def _with_ending(style: Style, words: str) -> str:
    if style.full_stop and not words.endswith((".", "?", "!")):
        return f"{words}."
    if style.full_stop is False:
        return words.rstrip(".") or words
    return words


def _cut_at_a_word(subject: str, width: int) -> str:
    if len(subject) <= width:
        return subject
    whole_words = subject[:width].rpartition(" ")[0].rstrip(",;")
    if not whole_words or whole_words.endswith(":"):
        return shorten(subject, width)
    return f"{whole_words}…"


def _wrap(text: str, width: int) -> str:
    """Wrap each long line. Lists keep their indent, and code stays as it is."""
    lines = []
    is_fenced = False
    for line in text.split("\n"):
        if line.startswith("```"):
            is_fenced = not is_fenced
        mark = _LIST_MARK.match(line)
        is_indented_code = not mark and line.startswith(("    ", "\t"))
        if len(line) <= width or is_fenced or is_indented_code:
            lines.append(line)
            continue
        indent = " " * len(mark[0]) if mark else ""
        wrapper = textwrap.TextWrapper(
            max(width, _SHORTEST_WIDTH), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )
        lines += wrapper.wrap(line)
    return "\n".join(lines)
