"""What a check printed, with its errors in colour and links to the lines of code that it names."""

import posixpath
import re
from collections import defaultdict
from functools import partial

from l2mac_tui.store.records import Files
from l2mac_tui.ui.panes.sheets import Location, Sheet, TextSheet
from l2mac_tui.ui.panes.viewer import Page, in_thread
from l2mac_tui.ui.styling import BAD, PRIMARY, plain_lines

# This matches a.py:3, a.ts(3,1) and File "a.py", line 3.
_LOCATION = re.compile(r'File "([^"\n]{1,500})", line (\d{1,9})|(?<![\w@.+/-])([\w@.+/-]{1,500}+)[:(]\[?(\d{1,9})')
_ERROR = re.compile(r"E\s|\s*(\w*Error\b|error\b|FAILED\b|not ok\b|[✕✖●])")
_TEST_FAILURE = re.compile("panicked|not ok|FAIL|✖")
_LONGEST_SEARCHED_LINE = 2000


def output_page(name: str, output: str, check: str, files: Files, *, is_test: bool) -> Page:
    """Return the page for a check or a failed test of that name. `check` is the check that printed the output."""
    # If a runner gives no text for each test, a test has the whole output, and the page opens at the test's part.
    first_line = None
    if is_test and output.startswith(f"{check}: "):
        first_line = _line_of_failure(name, output)
    lay_out = in_thread(partial(_output_sheet, name, output, check, files))
    return Page(name, output, lay_out, note="output", line=first_line)


def linked_page(title: str, text: str, files: Files, *, note: str) -> Page:
    """Return a page of headings and indented entries, in which each `path:line` leads to that line."""
    return Page(title, text, in_thread(partial(_output_sheet, title, text, "", files, is_outline=True)), note=note)


def _line_of_failure(test: str, output: str) -> int | None:
    short_name = test.rpartition("::")[2]
    for number, line in enumerate(output.split("\n"), 1):
        if short_name in line and _TEST_FAILURE.search(line):
            return number
    return None


def _output_sheet(name: str, output: str, check: str, files: Files, width: int, *, is_outline: bool = False) -> Sheet:
    paths_by_name = defaultdict(list)
    for path in files:
        paths_by_name[path.rpartition("/")[2]].append(path)

    lines = []
    links = {}  # by the number of the line of output
    for number, line in enumerate(plain_lines(output), 1):
        if is_outline and not line.plain.startswith(" "):
            line = line.stylize("bold")
        elif _ERROR.match(line.plain):
            line = line.stylize(BAD)
        for found in _LOCATION.finditer(line.plain[:_LONGEST_SEARCHED_LINE]):
            location = _location_in_store(found, paths_by_name, check)
            if location:
                links[number] = location
                line = line.stylize(f"underline {PRIMARY}", *found.span())
                break
        lines.append(line)

    test_file = name.partition("::")[0]
    default = Location(test_file) if test_file in files else None
    return TextSheet(lines, width, location_of=partial(_nearest_link, links, default))


def _nearest_link(links: dict[int, Location], default: Location | None, number: int) -> Location | None:
    """Return the first link at or after this line of output, or else the last link."""
    if not links:
        return default
    for linked_number, location in links.items():
        if linked_number >= number:
            return location
    return links[max(links)]


def _location_in_store(found: re.Match[str], paths_by_name: dict[str, list[str]], check: str) -> Location | None:
    """Work out which file of the store a tool means. It gives a path from its own folder, or an absolute one."""
    printed = posixpath.normpath(found[1] or found[3])
    if "site-packages/" in printed or "node_modules/" in printed:
        return None

    candidates = []
    for path in paths_by_name.get(posixpath.basename(printed), []):
        if f"/{path}".endswith(f"/{printed}") or printed.endswith(f"/{path}"):
            candidates.append(path)
    if not candidates:
        return None

    def likelihood(path: str) -> tuple[bool, bool, int]:
        folder = path.removesuffix(f"/{printed}")
        is_in_folder_of_check = check.endswith(f" {folder}")
        return is_in_folder_of_check, path == printed, len(path)

    line = int(found[2] or found[4])
    return Location(max(candidates, key=likelihood), line)
