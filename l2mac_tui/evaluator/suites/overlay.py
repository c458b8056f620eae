"""Splits a change into its tests and its code, so that new tests can run on old code, and old tests on new code."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from l2mac_tui.evaluator.suites.file_kinds import RUN_BY, is_auto_loaded, is_for_tests, suffix_of
from l2mac_tui.evaluator.suites.source import only_adds_tests
from l2mac_tui.evaluator.suites.stubs import Stubs, can_be_stubbed, stubs_for
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree.name_rules import is_lock_file
from l2mac_tui.text import decoded

# The new content for each path. None removes the file.
Files = dict[str, Entry | bytes | None]
# Returns the bytes of a blob.
Read = Callable[[str], bytes]

# These go with the new tests. Without them no test would start, and even an empty one would seem to need the new code.
_MANIFESTS = re.compile(
    r"(pyproject|pytest|Cargo)\.toml|(pytest|tox)\.ini|setup\.cfg|(package|tsconfig.*)\.json|pnpm-workspace\.yaml|go\.mod"
    r"|(jest|vitest|vite|babel)\.(config|setup|workspace)\..*|\.(babelrc|mocharc).*|pom\.xml|.*\.gradle(\.kts)?|[mM]akefile"
)
# Rust keeps unit tests in the same file as the code.
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*+(?:pub )?mod \w+\s*+\{.*?^\}", re.MULTILINE | re.DOTALL)
_RUST_MODULE = re.compile(rb"^(?:#\[cfg\(test\)\]\s*+)?(?:pub(?:\(\w+\))? )?(mod \w+;)", re.MULTILINE)


@dataclass(frozen=True)
class Overlay:
    """Files to lay over a copy of one version."""

    tests: Files
    stubs: Stubs

    @property
    def files(self) -> Files:
        files = dict(self.tests)
        for path, text in self.stubs.files.items():
            files[path] = text.encode()
        return files


def new_tests_for_old_code(changes: Differences, read: Read) -> Overlay:
    tests: Files = {}
    for path, (old, new) in changes.items():
        name = posixpath.basename(path)
        is_manifest = is_lock_file(name) or _MANIFESTS.fullmatch(name)
        if is_for_tests(path) or (new and is_manifest):
            tests[path] = new
        elif new and suffix_of(path) == "rs" and name != "build.rs":
            old_code = b""
            if old:
                old_code = read(old.blob)
            elif name == "main.rs":
                old_code = b"fn main() {}"
            tests[path] = _with_new_rust_tests(old_code, read(new.blob))
    return Overlay(tests, _stubs(changes, tests, read))


def old_tests_for_new_code(changes: Differences, read: Read) -> Overlay:
    tests: Files = {}
    for path, (old, new) in changes.items():
        if is_for_tests(path):
            tests[path] = old
        elif old and new and suffix_of(path) == "rs":
            new_code = _RUST_TESTS.sub(b"", read(new.blob))
            tests[path] = new_code + b"\n" + _rust_tests_of(read(old.blob))
    reversed_changes = {path: (new, old) for path, (old, new) in changes.items()}
    return Overlay(tests, _stubs(reversed_changes, tests, read, with_values=True))


def changed_old_tests(changes: Differences, read: Read) -> list[str]:
    """Return the files whose change can make an existing test accept more. Adding a test cannot."""
    return [path for path, (old, new) in changes.items() if _changes_old_tests(path, old, new, read)]


def _changes_old_tests(path: str, old: Entry | None, new: Entry | None, read: Read) -> bool:
    if not old:
        return bool(new and is_auto_loaded(path) and read(new.blob).strip())
    if not new:
        return is_for_tests(path)
    if is_for_tests(path):
        return not only_adds_tests(_text_of(old, read), _text_of(new, read))
    if suffix_of(path) != "rs":
        return False
    old_tests = decoded(_rust_tests_of(read(old.blob)))
    if not old_tests:
        return False
    new_tests = decoded(_rust_tests_of(read(new.blob)))
    return not only_adds_tests(old_tests, new_tests)


def sources_of_tests(changes: Differences, read: Read) -> dict[str, tuple[str, str]]:
    """Return the earlier and the present text of each changed file that may hold tests."""
    sources = {}
    for path, (old, new) in changes.items():
        if suffix_of(path) in RUN_BY and holds_tests(path):
            sources[path] = (_text_of(old, read), _text_of(new, read))
    return sources


def holds_tests(path: str) -> bool:
    """Tell whether a change to this file can be a change to tests."""
    return is_for_tests(path) or suffix_of(path) == "rs"


def _text_of(entry: Entry | None, read: Read) -> str:
    if not entry:
        return ""
    return decoded(read(entry.blob))


def _rust_tests_of(source: bytes) -> bytes:
    return b"\n".join(_RUST_TESTS.findall(source))


def _with_new_rust_tests(old: bytes, new: bytes) -> bytes:
    """Return the old code with the new tests, and with the new `mod` lines, which lead to the tests of other files."""
    old_code = _RUST_TESTS.sub(b"", old)
    new_modules = [found[0] for found in _RUST_MODULE.finditer(new) if found[1] not in old]
    return b"\n".join([old_code, *new_modules, _rust_tests_of(new), b""])


def _stubs(changes: Differences, tests: Files, read: Read, *, with_values: bool = False) -> Stubs:
    """Make stubs for the tests. Each change goes from the code in the copy to the code that they were written for."""
    sources: dict[str, tuple[str | None, str]] = {}
    for path, (in_copy, expected) in changes.items():
        if not expected or path in tests or not can_be_stubbed(path):
            continue
        kept = _text_of(in_copy, read) if in_copy else None
        sources[path] = (kept, _text_of(expected, read))
    if not sources:
        return Stubs()
    return stubs_for(sources, _test_texts(tests, read), with_values=with_values)


def _test_texts(tests: Files, read: Read) -> Iterable[str]:
    for path, entry in tests.items():
        if isinstance(entry, Entry) and can_be_stubbed(path):
            yield _text_of(entry, read)
