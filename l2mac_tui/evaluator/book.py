"""The book domain's checks, and the finished book."""

import re
from dataclasses import dataclass

from l2mac_tui.evaluator.base import Evaluator, Progress, TextOf
from l2mac_tui.evaluator.outcome import Outcome
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.text import clip, count

OUTLINE = "outline.md"
FACTS = "facts.md"
BOOK = "book.md"
_FORM = "- chapters/01.md: Title (900-1200 words)"
_ENTRY = re.compile(r"^ ?(?:[-*+]|\d+[.)])[ `*]+(?:\./)?([^\s:`*]+\.md)\b(.*)$", re.MULTILINE)
_RANGE = re.compile(r"(\d[\d,]{0,8}) ?(?:-|–|to) ?(\d[\d,]{0,8}) words")
_PLACEHOLDER = re.compile(
    r"\b(?:TODO|TBD|FIXME)\b|(?i:lorem ipsum|[\[(<](?:insert |placeholder|to be (?:written|continued|added)"
    r"|(?:the )?rest of (?:the |this )?(?:chapter|section)"
    r"|(?:chapter|section|content|text|story) (?:continues|goes here))"
    r"[^\])>\n]{0,80}[\])>])"
)


@dataclass(frozen=True)
class Chapter:
    path: str
    words: range | None
    notes: str  # its part of the outline


def chapters_of(outline: str) -> list[Chapter]:
    chapters = {}
    entries = list(_ENTRY.finditer(outline))
    for entry, end in zip(entries, [*(entry.start() for entry in entries[1:]), len(outline)], strict=False):
        path, rest = entry.groups()
        bounds = [int(number.replace(",", "")) for found in _RANGE.findall(rest)[-1:] for number in found]
        if path not in (OUTLINE, FACTS, BOOK):
            words = range(bounds[0], bounds[1] + 1) if bounds else None
            chapters[path] = Chapter(path, words, outline[entry.start() : end].strip())
    return list(chapters.values())


def _check(text_of: TextOf, progress: Progress) -> Outcome:
    """A chapter is due once it exists or the instruction names its file, unless a later instruction names it too."""
    due = "" if OUTLINE in progress.created else progress.instruction  # the outline's own instruction names them all
    chapters = chapters_of(text_of(OUTLINE))
    texts = {chapter.path: text_of(chapter.path).strip() for chapter in chapters}
    problems = [] if chapters else [f"{OUTLINE} must list the chapters, one a line, as: {_FORM}"]
    problems += [] if text_of(FACTS).strip() else [f"{FACTS} is missing or empty."]
    folders = {path.rpartition("/")[0] for path in texts} - {""}
    for path in dict.fromkeys(re.findall(r"[\w/-]+(?:\.md)?", due)):  # every word matches, so none is read twice
        if path.endswith(".md") and path.rpartition("/")[0] in folders and path not in texts:
            problems.append(f"Your instruction names {path}, but {OUTLINE} does not list it.")
    for chapter in chapters:
        path = chapter.path
        text = texts[chapter.path]
        wanted = chapter.words
        if not wanted:
            problems.append(f"{OUTLINE} gives no word range for {path}. Use the form: {_FORM}")
        elif progress.final or ((text or path in due) and path not in progress.later):
            if not text:
                problems.append(f"{path} is in the outline but is not written.")
            elif (words := len(text.split())) not in wanted:
                problems.append(f"{path} has {words:,} words; the outline asks for {wanted[0]:,} to {wanted[-1]:,}.")
        if found := _PLACEHOLDER.search(text):
            problems.append(f"{path} has a placeholder: {found[0]}")
    if problems:
        return Outcome(
            CheckResult("book", "failed", count(len(problems), "problem"), kind="given"), "\n".join(problems[:15])
        )
    total = count(sum(len(text.split()) for text in texts.values()), "word")
    return Outcome(
        CheckResult(
            "book", "passed", f"{sum(map(bool, texts.values()))} of {len(chapters)} chapters, {total}", kind="given"
        )
    )


class BookEvaluator(Evaluator):
    has_tests = False
    assembled = (BOOK,)

    def quotations(self, text_of: TextOf, instruction: str, room: int) -> dict[str, str]:
        """For an instruction about one chapter: its notes, and the end of what it must go on from."""
        chapters = chapters_of(text_of(OUTLINE))
        named = [number for number, chapter in enumerate(chapters) if chapter.path in instruction]
        if len(named) != 1:
            return {}
        quoted = {f"From {OUTLINE}": clip(chapters[named[0]].notes, min(room, 4000))}
        for chapter in reversed(chapters[max(named[0] - 1, 0) : named[0] + 1]):
            if text := text_of(chapter.path).strip():
                quoted[f"How {chapter.path} ends ({count(len(text.split()), 'word')})"] = "…" + text[-min(room, 3000) :]
                break
        return quoted

    def wanted_size(self, path: str, text_of: TextOf) -> str:
        words = next((chapter.words for chapter in chapters_of(text_of(OUTLINE)) if chapter.path == path), None)
        return f"{words[0]:,} to {words[-1]:,}" if words else ""

    def judge(self, text_of: TextOf, progress: Progress) -> list[Outcome]:
        return [_check(text_of, progress)]

    def basis(self, progress: Progress) -> object:
        return progress.instruction, progress.later, OUTLINE in progress.created, progress.final

    def assemble(self, text_of: TextOf) -> dict[str, str]:
        """The title and the chapters, in the outline's order."""
        outline = text_of(OUTLINE)
        texts = [text for chapter in chapters_of(outline) if (text := text_of(chapter.path).strip())]
        title = re.findall(r"^# .+", outline, re.MULTILINE)[:1]
        return {BOOK: "\n\n".join([*title, *texts]) + "\n"} if texts else {}
