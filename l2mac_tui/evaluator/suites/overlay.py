"""Parts a change into its tests and its code, so that each version of the tests can meet the other of the code."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from l2mac_tui.evaluator.projects.installs import LOCK_FILES
from l2mac_tui.evaluator.suites import stubs
from l2mac_tui.evaluator.suites.files import RUN_BY, is_for_tests, is_loaded_unasked, suffix_of
from l2mac_tui.evaluator.suites.source import only_adds_tests
from l2mac_tui.store.git.objects import Differences
from l2mac_tui.store.records import Entry
from l2mac_tui.text import decoded

Files = dict[str, Entry | bytes | None]  # none: remove it
Read = Callable[[str], bytes]
# Without these no test would start, and an empty one would seem to have needed the work.
_MANIFESTS = re.compile(
    r"(pyproject|pytest|Cargo)\.toml|(pytest|tox)\.ini|setup\.cfg|(package|tsconfig.*)\.json|pnpm-workspace\.yaml|go\.mod"
    r"|(jest|vitest|vite|babel)\.(config|setup|workspace)\..*|\.(babelrc|mocharc).*|pom\.xml|.*\.gradle(\.kts)?|[mM]akefile"
)
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*+(?:pub )?mod \w+\s*+\{.*?^\}", re.MULTILINE | re.DOTALL)
_RUST_MODULE = re.compile(rb"^(?:#\[cfg\(test\)\]\s*+)?(?:pub(?:\(\w+\))? )?(mod \w+;)", re.MULTILINE)


@dataclass(frozen=True)
class Overlay:
    """Files to lay over a copy of one version."""

    tests: Files
    stubs: stubs.Stubs

    @property
    def files(self) -> Files:
        return {**self.tests, **{path: text.encode() for path, text in self.stubs.files.items()}}


def new_tests_for_old_code(changes: Differences, read: Read) -> Overlay:
    tests: Files = {}
    for path, (old, new) in changes.items():
        name = posixpath.basename(path)
        if is_for_tests(path) or (new and (_MANIFESTS.fullmatch(name) or name in LOCK_FILES)):
            tests[path] = new
        elif new and suffix_of(path) == "rs" and name != "build.rs":
            code = read(old.blob) if old else b""
            if name == "main.rs" and not old:
                code = b"fn main() {}"
            tests[path] = _with_rust_tests(code, read(new.blob))
    return Overlay(tests, _stubs(changes, tests, read))


def old_tests_for_new_code(changes: Differences, read: Read) -> Overlay:
    tests: Files = {}
    for path, (old, new) in changes.items():
        if is_for_tests(path):
            tests[path] = old
        elif old and new and suffix_of(path) == "rs":
            tests[path] = _RUST_TESTS.sub(b"", read(new.blob)) + b"\n" + _rust_tests_of(read(old.blob))
    undone = {path: (new, old) for path, (old, new) in changes.items()}
    return Overlay(tests, _stubs(undone, tests, read, with_values=True))


def changed_old_tests(changes: Differences, read: Read) -> list[str]:
    """Return the files whose change can make an existing test accept more. Adding a test cannot."""
    paths = []
    for path, (old, new) in changes.items():
        if not old:
            is_changed = is_loaded_unasked(path) and bool(new and read(new.blob).strip())
        elif is_for_tests(path):
            is_changed = not new or not only_adds_tests(decoded(read(old.blob)), decoded(read(new.blob)))
        elif new and suffix_of(path) == "rs":
            before = decoded(_rust_tests_of(read(old.blob)))
            is_changed = bool(before) and not only_adds_tests(before, decoded(_rust_tests_of(read(new.blob))))
        else:
            is_changed = False
        if is_changed:
            paths.append(path)
    return paths


def sources_of_tests(changes: Differences, read: Read) -> dict[str, tuple[str, str]]:
    """Return the earlier and the present text of each changed file that may hold tests."""

    def text(entry: Entry | None) -> str:
        return decoded(read(entry.blob)) if entry else ""

    wanted = {path: pair for path, pair in changes.items() if suffix_of(path) in RUN_BY}
    return {path: (text(old), text(new)) for path, (old, new) in wanted.items() if holds_tests(path)}


def holds_tests(path: str) -> bool:
    """Whether a change to this file can be a change to tests."""
    return is_for_tests(path) or suffix_of(path) == "rs"


def _rust_tests_of(source: bytes) -> bytes:
    return b"\n".join(_RUST_TESTS.findall(source))


def _with_rust_tests(old: bytes, new: bytes) -> bytes:
    """Rust keeps unit tests in the file of the code. This is the old code with the new tests, and the way to others."""
    modules = (found[0] for found in _RUST_MODULE.finditer(new) if found[1] not in old)
    return b"\n".join([_RUST_TESTS.sub(b"", old), *modules, _rust_tests_of(new), b""])


def _stubs(changes: Differences, tests: Files, read: Read, *, with_values: bool = False) -> stubs.Stubs:
    """Each change goes from the code in the copy to the code that these tests were written for."""
    sources: dict[str, tuple[str | None, str]] = {}
    for path, (in_copy, expected) in changes.items():
        if expected and path not in tests and stubs.can_be_stubbed(path):
            kept = decoded(read(in_copy.blob)) if in_copy else None
            sources[path] = kept, decoded(read(expected.blob))
    if not sources:
        return stubs.Stubs()
    return stubs.stubs_for(sources, _texts_of(tests, read), with_values=with_values)


def _texts_of(tests: Files, read: Read) -> Iterable[str]:
    for path, entry in tests.items():
        if isinstance(entry, Entry) and stubs.can_be_stubbed(path):
            yield decoded(read(entry.blob))
