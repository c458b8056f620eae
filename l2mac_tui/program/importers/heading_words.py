"""What the words of a heading say about its section."""

import re

_NUMBER = r"\s++#?(?:(?:[A-Z]-?)?\d|(?-i:[A-Z])\b)"
_TASK = re.compile(rf"\W*+(?:task{_NUMBER}|T\d\d)", re.IGNORECASE)
_STEP = re.compile(rf"\W*+(?:step|iteration){_NUMBER}", re.IGNORECASE)
_PHASE = re.compile(rf"\W*+(?:phase|stage|milestone|sprint|session|chunk|wave){_NUMBER}", re.IGNORECASE)
_NUMBERED = re.compile(r"\d{1,5}[.)]\s|[A-Z]{1,8}-\d")
_CHECK_WORD = re.compile(r"\b(?:check(?:list|point)s?|criteria)\b|^\W*+(?:checks|verification)\W*+$", re.IGNORECASE)
# These may also name a feature, as in "Form validation".
_PERHAPS_CHECK_WORD = re.compile(r"\b(?:checks|verification|validation|acceptance|review|gates?)\b", re.IGNORECASE)


def _whole_title(words: str) -> re.Pattern[str]:
    """Match a title that has only these words, apart from a number before them and a remark in brackets after."""
    return re.compile(rf"\W*+(?:\d++\W++)?(?:{words})(?:\s*+\([^()]*+\))?\W*+$", re.IGNORECASE)


_CRITERIA = _whole_title("(?:acceptance|success) criteria|definition of done|done when|before merging|requirements")
_NOT_WANTED = _whole_title("out of scope|non-goals|open questions|won.t do|self.review(?: checklist| notes)?")
_BACKGROUND = _whole_title(
    "(?:project )?overview|background|context|(?:executive )?summary|purpose|goals?|objectives?|format(?::.*)?|legend"
    "|notes?|(?:path )?conventions|prerequisites|assumptions|constraints|(?:table of )?contents|risks|references"
    "|technical details|(?:acceptance|success) criteria|definition of done"
)
_WORK = _whole_title(
    r"(?:(?:proposed|detailed|required|step-by-step) )?(?:implementation|changes(?: required)?|to-?dos"
    r"|(?:(?:implementation|execution|development|action) )?(?:plan|steps|phases|roadmap)|implementation tasks)"
)
# These may also be the name of a feature, or of a section that only explains.
_PERHAPS_WORK = _whole_title(
    r"tasks(?: / subtasks)?|milestones|implementation details|changes to \S++|(?:\w++ ){0,4}breakdown"
)
_ACTION = _whole_title(
    r"(?:add|create|write|update|remove|delete|fix|implement|refactor|deploy|release|ship|publish|finally)\b"
    r"(?!.*\b(?:plan|notes|strategy|checklist)\b).*|set ?up|tests|testing|docs|documentation|clean ?up|polish"
)
_ORDER = re.compile(
    r"(?:add|create|write|implement|build|make|fix|update|remove|delete|refactor|rename|move|replace|wire|send|show) ",
    re.IGNORECASE,
)


def is_task(title: str) -> bool:
    """Tell whether it is like "Task 3" or "T003"."""
    return bool(_TASK.match(title))


def is_step(title: str) -> bool:
    """Tell whether it is like "Step 3", or is a task."""
    return is_task(title) or bool(_STEP.match(title))


def is_phase(title: str) -> bool:
    return bool(_PHASE.match(title))


def is_numbered(title: str) -> bool:
    """Tell whether it starts like "3." or "US-003"."""
    return bool(_NUMBERED.match(title))


def is_criteria(title: str) -> bool:
    return bool(_CRITERIA.match(title))


def speaks_of_checks(title: str) -> bool:
    """Tell whether it is like "Verification checklist". A step or a phase is work, even if its work is to check."""
    if is_step(title) or is_phase(title):
        return False
    return is_criteria(title) or bool(_CHECK_WORD.search(title))


def may_speak_of_checks(title: str) -> bool:
    if is_step(title) or is_phase(title):
        return False
    return speaks_of_checks(title) or bool(_PERHAPS_CHECK_WORD.search(title))


def is_not_wanted(title: str) -> bool:
    """Tell whether its boxes ask nothing of the product. A self-review is the author's check of the plan itself."""
    return bool(_NOT_WANTED.match(title))


def is_background(title: str) -> bool:
    return is_not_wanted(title) or bool(_BACKGROUND.match(title))


def names_the_work(title: str) -> bool:
    """Tell whether it is like "Implementation plan"."""
    return bool(_WORK.match(title))


def may_name_the_work(title: str) -> bool:
    return names_the_work(title) or bool(_PERHAPS_WORK.match(title))


def gives_an_order(text: str) -> bool:
    """Tell whether the text begins by asking for a change, as "Write the tests" does."""
    return bool(_ORDER.match(text))


def asks_for_work(title: str, text: str) -> bool:
    """Tell whether a section asks for something, by its title or by its first words."""
    if is_action(title):
        return True
    return gives_an_order(text) and not is_background(title) and not speaks_of_checks(title)


def is_action(title: str) -> bool:
    """Tell whether it asks for something, as "Update the README" and "Cleanup" do."""
    return bool(_ACTION.match(title))
