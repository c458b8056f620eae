"""Which of an instruction's changes are its tests, and so go with them to the earlier files."""

import posixpath
import re
from collections.abc import Callable

from l2mac_tui.evaluator.projects.installs import LOCK_FILES
from l2mac_tui.store.objects import Differences
from l2mac_tui.store.records import Entry

_TEST_FOLDER = r"(tests?|testing|specs?|__tests__|__mocks__|__snapshots__|(__)?fixtures(__)?|test-?data|src/\w+Test)/"
_TEST_NAME = r"test[_.-][^/]*|tests?\.\w+|conftest\.py|run_?tests\.\w+|setupTests\.\w+|[^/]*[._-](test|spec)s?\.[\w.]+"
_TEST = re.compile(rf"(^|/)({_TEST_FOLDER}|({_TEST_NAME})$)")
# Without these no test would start, and an empty one would seem to have needed the work.
_SETTINGS = re.compile(
    r"(pyproject|pytest|Cargo)\.toml|(pytest|tox)\.ini|setup\.cfg|(package|tsconfig.*)\.json|pnpm-workspace\.yaml|go\.mod"
    r"|(jest|vitest|vite|babel)\.(config|setup|workspace)\..*|\.(babelrc|mocharc).*|pom\.xml|.*\.gradle(\.kts)?|[mM]akefile"
)
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*+(?:pub )?mod \w+\s*+\{.*?^\}", re.MULTILINE | re.DOTALL)
_RUST_MODULE = re.compile(rb"^(?:#\[cfg\(test\)\]\s*+)?(?:pub(?:\(\w+\))? )?(mod \w+;)", re.MULTILINE)


def is_test_file(path: str) -> bool:
    return bool(_TEST.search(path))


def _with_rust_tests(old: bytes, new: bytes) -> bytes:
    """Rust keeps unit tests in the file of the code. This is the old code with the new tests, and the way to others."""
    modules = (found[0] for found in _RUST_MODULE.finditer(new) if found[1] not in old)
    return b"\n".join([_RUST_TESTS.sub(b"", old), *modules, *_RUST_TESTS.findall(new), b""])


def overlay(changes: Differences, read: Callable[[str], bytes]) -> dict[str, Entry | bytes | None]:
    files: dict[str, Entry | bytes | None] = {}
    for path, (old, new) in changes.items():
        name = posixpath.basename(path)
        if is_test_file(path) or (new and (_SETTINGS.fullmatch(name) or name in LOCK_FILES)):
            files[path] = new
        elif new and path.endswith(".rs") and name != "build.rs":
            files[path] = _with_rust_tests(read(old.blob) if old else b"", read(new.blob))
            if name == "main.rs" and not old:
                files[path] = b"fn main() {}\n" + _with_rust_tests(b"", read(new.blob))
    return files
