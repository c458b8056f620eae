"""The evaluator for books. It checks the chapters against the outline, and joins them into the finished book."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from l2mac_tui.evaluator.base import Evaluator, Progress, TextOf
from l2mac_tui.evaluator.outcome import Outcome
from l2mac_tui.journal.records import CheckResult
from l2mac_tui.text import clip, count

OUTLINE = "outline.md"
FACTS = "facts.md"
BOOK = "book.md"

_MAX_PROBLEMS_SHOWN = 15
_MAX_QUOTED_NOTES = 4000
_MAX_QUOTED_ENDING = 3000
_SAMPLE_ENTRY = "- chapters/01.md: Title (900-1200 words)"

_ENTRY = re.compile(r"^ ?(?:[-*+]|\d+[.)])[ `*]+(?:\./)?([^\s:`*]+\.md)\b(.*)$", re.MULTILINE)
_WORD_RANGE = re.compile(r"(\d[\d,]{0,8}) ?(?:-|–|to) ?(\d[\d,]{0,8}) words")
_TITLE = re.compile(r"^# .+", re.MULTILINE)
# Every word matches, with or without the suffix, so that the search reads no word twice.
_WORD_OR_PATH = re.compile(r"[\w/-]+(?:\.md)?")
_PLACEHOLDER = re.compile(
    r"\b(?:TODO|TBD|FIXME)\b|(?i:lorem ipsum|[\[(<](?:insert |placeholder|to be (?:written|continued|added)"
    r"|(?:the )?rest of (?:the |this )?(?:chapter|section)"
    r"|(?:chapter|section|content|text|story) (?:continues|goes here))"
    r"[^\])>\n]{0,80}[\])>])"
)


@dataclass(frozen=True)
class Chapter:
    path: str
    words: range | None  # how many words the outline asks for
    notes: str  # the chapter's part of the outline


class BookEvaluator(Evaluator):
    has_tests = False
    assembled = (BOOK,)

    def quotations(self, text_of: TextOf, instruction: str, room: int) -> dict[str, str]:
        """If the instruction names one chapter, quote its notes and the end of the text that it must continue."""
        chapters = chapters_of(text_of(OUTLINE))
        named = [index for index, chapter in enumerate(chapters) if chapter.path in instruction]
        if len(named) != 1:
            return {}
        index = named[0]
        quoted = {f"From {OUTLINE}": clip(chapters[index].notes, min(room, _MAX_QUOTED_NOTES))}

        candidates = [chapters[index]]
        if index > 0:
            candidates.append(chapters[index - 1])
        for chapter in candidates:
            text = text_of(chapter.path).strip()
            if text:
                length = count(len(text.split()), "word")
                ending = text[-min(room, _MAX_QUOTED_ENDING) :]
                quoted[f"How {chapter.path} ends ({length})"] = f"…{ending}"
                break
        return quoted

    def wanted_size(self, path: str, text_of: TextOf) -> str:
        for chapter in chapters_of(text_of(OUTLINE)):
            if chapter.path == path and chapter.words:
                return _format_range(chapter.words)
        return ""

    def judge(self, text_of: TextOf, progress: Progress) -> list[Outcome]:
        chapters = chapters_of(text_of(OUTLINE))
        texts = {chapter.path: text_of(chapter.path).strip() for chapter in chapters}
        problems = _book_problems(chapters, texts, text_of(FACTS), progress)
        if problems:
            result = CheckResult("book", "failed", count(len(problems), "problem"), kind="given")
            return [Outcome(result, "\n".join(problems[:_MAX_PROBLEMS_SHOWN]))]

        written = [text for text in texts.values() if text]
        words = sum(len(text.split()) for text in written)
        summary = f"{len(written)} of {len(chapters)} chapters, {count(words, 'word')}"
        return [Outcome(CheckResult("book", "passed", summary, kind="given"))]

    def cache_key(self, progress: Progress) -> object:
        return progress.instruction, progress.later, OUTLINE in progress.created, progress.final

    def assemble(self, text_of: TextOf) -> dict[str, str]:
        """Join the title and the chapters, in the outline's order."""
        outline = text_of(OUTLINE)
        texts = [text_of(chapter.path).strip() for chapter in chapters_of(outline)]
        parts = [text for text in texts if text]
        if not parts:
            return {}
        title = _TITLE.search(outline)
        if title:
            parts.insert(0, title[0])
        return {BOOK: "\n\n".join(parts) + "\n"}


def chapters_of(outline: str) -> list[Chapter]:
    """Return the chapters that the outline lists. A chapter's notes reach to the next entry."""
    entries = list(_ENTRY.finditer(outline))
    ends = [entry.start() for entry in entries[1:]]
    ends.append(len(outline))
    chapters = {}
    for entry, end in zip(entries, ends, strict=False):
        path, rest_of_line = entry.groups()
        if path not in (OUTLINE, FACTS, BOOK):
            notes = outline[entry.start() : end].strip()
            chapters[path] = Chapter(path, _last_word_range(rest_of_line), notes)
    return list(chapters.values())


def _last_word_range(line: str) -> range | None:
    ranges = _WORD_RANGE.findall(line)
    if not ranges:
        return None
    fewest, most = (int(number.replace(",", "")) for number in ranges[-1])
    return range(fewest, most + 1)


def _format_range(words: range) -> str:
    return f"{words[0]:,} to {words[-1]:,}"


def _book_problems(chapters: list[Chapter], texts: dict[str, str], facts: str, progress: Progress) -> list[str]:
    instruction = progress.instruction
    if OUTLINE in progress.created:
        instruction = ""  # the instruction that writes the outline names every chapter, but need write none

    problems = []
    if not chapters:
        problems.append(f"{OUTLINE} must list the chapters, one a line, as: {_SAMPLE_ENTRY}")
    if not facts.strip():
        problems.append(f"{FACTS} is missing or empty.")
    for path in _unlisted_chapters(instruction, texts):
        problems.append(f"Your instruction names {path}, but {OUTLINE} does not list it.")
    for chapter in chapters:
        text = texts[chapter.path]
        # A chapter is due once it exists or the instruction names it, unless a later instruction names it too.
        is_begun = bool(text) or chapter.path in instruction
        is_due = progress.final or (is_begun and chapter.path not in progress.later)
        problems += _chapter_problems(chapter, text, is_due=is_due)
    return problems


def _unlisted_chapters(instruction: str, listed: Collection[str]) -> list[str]:
    """Return the files in the chapters' folders that the instruction names and the outline does not."""
    folders = {path.rpartition("/")[0] for path in listed} - {""}
    unlisted = []
    for word in dict.fromkeys(_WORD_OR_PATH.findall(instruction)):
        is_chapter = word.endswith(".md") and word.rpartition("/")[0] in folders
        if is_chapter and word not in listed:
            unlisted.append(word)
    return unlisted


def _chapter_problems(chapter: Chapter, text: str, *, is_due: bool) -> list[str]:
    path = chapter.path
    problems = []
    if not chapter.words:
        problems.append(f"{OUTLINE} gives no word range for {path}. Use the form: {_SAMPLE_ENTRY}")
    elif is_due and not text:
        problems.append(f"{path} is in the outline but is not written.")
    elif is_due:
        words = len(text.split())
        if words not in chapter.words:
            problems.append(f"{path} has {words:,} words; the outline asks for {_format_range(chapter.words)}.")
    placeholder = _PLACEHOLDER.search(text)
    if placeholder:
        problems.append(f"{path} has a placeholder: {placeholder[0]}")
    return problems
