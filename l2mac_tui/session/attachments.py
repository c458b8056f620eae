"""Finds and loads the pictures that the user's words name: in a link, or as a path that was typed or dropped."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.pictures import END_OF_NAME, BadPicture
from l2mac_tui.prompting.pictures import FAR_PATH_STARTS, OUTSIDE
from l2mac_tui.recording.pictures import Loaded, load, put_pictures
from l2mac_tui.recording.run import MainRun
from l2mac_tui.recording.signals import Notice
from l2mac_tui.text import brief_list, one_line

# A name may hold spaces and brackets, so it can begin after any of these. The disk tells which beginning is right.
_BEFORE_A_NAME = re.compile(r"""^|[\s(\[<"'`=:*,@“‘：，（]""")
_EMBEDDING = re.compile(r"""(?:!\[[^\]]*\]\(\s*<?|<img\b[^>]*\bsrc=["']?)(?P<name>(?:(?!\)\s)[^<>"\]])*)\Z""")
_EMBEDDED_ADDRESS = re.compile(r"""(?:!\[[^\]]{0,300}\]\(|<img\b[^>]{0,300}\bsrc=["'])(https?://[^\s)"']+)""")
_LONGEST_NAME = 300
_MOST_NAMES = 500
_MOST_PROBLEMS = 5


class _Named(NamedTuple):
    written: str
    file: Path


@dataclass
class Attachments:
    loaded: list[Loaded] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # with pictures that were named, and are not attached

    @property
    def events(self) -> list[ev.Event]:
        if not self.loaded:
            return []
        return [ev.PicturesAttached(tuple(each.picture for each in self.loaded))]

    @property
    def notices(self) -> list[str]:
        notices = self.problems[:_MOST_PROBLEMS]
        if len(self.problems) > _MOST_PROBLEMS:
            notices.append(f"{len(self.problems) - _MOST_PROBLEMS} more are not attached.")
        if self.loaded:
            notices.append(f"Attached: {brief_list([each.picture.caption for each in self.loaded])}.")
        return notices

    def record_with(self, run: MainRun, *events: ev.Event) -> None:
        """Record the pictures together with the events that hold the user's words."""
        put_pictures(run.journal, self.loaded)
        run.record(*self.events, *events)
        for notice in self.notices:
            run.signal(Notice(notice))


NO_ATTACHMENTS = Attachments()


def find_attachments(
    text: str,
    root: Path,
    folders: Sequence[Path] = (),
    *,
    refusing: bool = True,
    earlier: str = "",
    here: Path = Path(),
) -> Attachments:
    """Load the pictures that the text names. A relative name starts in one of `folders`, in the store or `here`.

    With `refusing`, a bad picture is a refusal if the text embeds it. One that it only mentions may be the very thing
    that the user wants fixed. A file that the `earlier` text names is passed over, since a model may have written that.
    """
    found = Attachments()
    starts = [*folders, root]
    seen = {_longest_name(before, starts, here) for before in _texts_that_end_in_a_name(earlier)}
    passed_over = {named.file for named in seen if named}
    files: set[Path] = set()
    for before in dict.fromkeys(_texts_that_end_in_a_name(text)):
        embedded = _EMBEDDING.search(before)
        named = _longest_name(before, starts, here)
        if not named:
            if embedded and "://" not in embedded["name"]:
                found.problems.append(f"Not attached: there is no picture {one_line(embedded['name'])}.")
            continue
        written, file = named
        if file in files or file in passed_over:
            continue
        files.add(file)
        try:
            if len(files) > limits.ATTACHED_PICTURES:
                raise BadPicture(f"is past the limit of {limits.ATTACHED_PICTURES} pictures at once")
            found.loaded.append(_load(named, root, [each.picture.name for each in found.loaded]))
        except BadPicture as problem:
            if embedded and refusing:
                raise Refusal(f"{written} {problem}. Fix that, or take it out of the text.") from problem
            found.problems.append(f"Not attached: {written} {problem}.")
    for address in _EMBEDDED_ADDRESS.findall(text)[:_MOST_NAMES]:
        found.problems.append(f"Not attached: {one_line(address)} is on the web. Save it, and link to the file.")
    found.problems = list(dict.fromkeys(found.problems))
    return found


def _texts_that_end_in_a_name(text: str) -> Iterator[str]:
    for _, ending in zip(range(_MOST_NAMES), END_OF_NAME.finditer(text), strict=False):
        before = text[max(ending.end() - _LONGEST_NAME, 0) : ending.end()]
        yield before.rpartition("\n")[2]


def _longest_name(text: str, starts: Sequence[Path], here: Path) -> _Named | None:
    """Return the longest end of the text that names a file, and that file."""
    for boundary in _BEFORE_A_NAME.finditer(text):
        written = text[boundary.end() :]
        if written.startswith("//"):  # the rest of a web address
            continue
        as_link = unquote(written).removeprefix("file://")
        as_dropped = re.sub(r"\\(.)", r"\1", written)
        for name in dict.fromkeys((written, as_link, as_dropped, written.replace("\\", "/"))):
            # A bare word may name what is to be made, so it is not looked for where we happen to have been started.
            is_meant_as_path = "/" in name or text[: boundary.end()].endswith("](")
            for start in [*starts, here] if is_meant_as_path else starts:
                file = start / os.path.expanduser(name)  # noqa: PTH111 (unlike Path's method, it never raises)
                if os.path.isfile(file):  # noqa: PTH113 (the same)
                    return _Named(name, Path(os.path.normpath(file.absolute())))
    return None


def _load(named: _Named, root: Path, taken_names: list[str]) -> Loaded:
    real_file = named.file.resolve()
    if real_file.is_relative_to(root):
        return load(real_file.relative_to(root).as_posix(), _read(real_file))
    if named.file.is_relative_to(root):  # the repository may have chosen where it leads
        raise BadPicture(f"is a link that leads out of the project, to {real_file}")

    name = os.path.normpath(named.written)
    if name.startswith(FAR_PATH_STARTS) and OUTSIDE + named.file.name not in taken_names:
        name = named.file.name
    return load(OUTSIDE + name, _read(real_file))


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(limits.PICTURE_BYTES + 1)
    except OSError as error:
        raise BadPicture(f"cannot be read ({error.strerror})") from error
