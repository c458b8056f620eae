"""Reads single requirements, and pip's requirements files."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from packaging.requirements import InvalidRequirement, Requirement

# The group that matches is the file's role, such as "dev" or "test".
REQUIREMENTS_FILE = re.compile(r"(?:(\w+)[-_.])?requirements(?:[-_./](\w+))?\.txt|(tests?)/requirements\.txt")
INCLUDE_LINE = re.compile(r"(-r|--requirement|-c|--constraint)[ =]*+(\S+)")


def parse_requirement(line: str) -> Requirement | None:
    """Return the requirement without options such as --hash, or None if the line is no PEP 508 requirement."""
    try:
        return Requirement(line.partition(" --")[0])
    except InvalidRequirement:
        return None


def requirement_names(lines: Iterable[str]) -> list[str]:
    """Return the names, as they are written, in those of the lines that are requirements."""
    requirements = map(parse_requirement, lines)
    return [requirement.name for requirement in requirements if requirement]


def requirement_lines(path: str, text_of: Callable[[str], str], includers: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the lines of a requirements file and of the files that it includes, without comments."""
    for written in text_of(path).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        include = INCLUDE_LINE.fullmatch(line)
        if not include:
            if line:
                yield line
            continue
        option, name = include.groups()
        included = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        if option in ("-c", "--constraint"):
            yield f"-c {included}"
        elif included not in includers:
            yield from requirement_lines(included, text_of, (*includers, path))


def as_arguments(lines: Iterable[str]) -> list[str]:
    """Turn the lines of a requirements file into arguments for a command line."""
    arguments = []
    for line in lines:
        if line.startswith("-"):
            arguments += line.split(None, 1)
        else:
            arguments.append(line.partition(" --")[0])
    return arguments
