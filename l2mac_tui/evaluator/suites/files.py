"""Which files are code, which hold tests, and which only support tests."""

import posixpath
import re

from l2mac_tui.evaluator.checks.check import NODE_SUFFIXES

# For each language, the toolchains that run its tests.
RUN_BY: dict[str, tuple[str, ...]] = {
    "py": ("python",),
    **dict.fromkeys(NODE_SUFFIXES, ("node",)),
    **dict.fromkeys(("java", "kt", "scala"), ("maven", "gradle")),
    "go": ("go",),
    "rs": ("cargo",),
    **dict.fromkeys(
        ("rb", "php", "c", "cc", "cpp", "cs", "exs", "swift", "dart", "lua", "zig", "hs", "jl", "bats", "sh"), ()
    ),
}
_OTHER_CODE = ("h", "hpp", "ex", "erl", "clj", "ml", "pl", "r", "vue", "svelte", "astro", "html", "css", "sql")

_TEST_FOLDER = r"(tests?|__tests__|__mocks__|__snapshots__|__fixtures__|test-?data|src/\w+Test)/"
_TEST_NAME = (
    r"test[_.-][^/]*|tests?\.\w+|conftest\.py|run_?tests\.\w+|setupTests\.\w+"
    r"|[^/]*[._-](tests?|specs?(?!\.py$))\.[\w.]+"
)
_FOR_TESTS = re.compile(rf"(^|/)({_TEST_FOLDER}|({_TEST_NAME})$)")
_PERHAPS_FOR_TESTS = re.compile(r"(^|/)(testing|specs?|fixtures)/")
_NAMED_AS_TEST = re.compile(r"(^|/)test_[^/]*$|([._-](test|spec)|Tests?)\.\w+$")
_AMONG_TESTS = re.compile(r"(^|/)(tests?|spec|__tests__)/[^/]*$")
# A runner loads these although no test names them.
_LOADED_UNASKED = re.compile(r"(^|/)(conftest\.py|setupTests\.\w+|__mocks__/.*|tests?/(.*/)?__init__\.py)$")


def suffix_of(path: str) -> str:
    return posixpath.splitext(path)[1].removeprefix(".").lower()


def is_for_tests(path: str) -> bool:
    """Whether the file is a test, a fixture, a snapshot or a helper of tests."""
    if _FOR_TESTS.search(path):
        return True
    # Further down, code in a folder with such a name is as likely to be part of the product.
    found = _PERHAPS_FOR_TESTS.search(path)
    return bool(found and (found.start() == 0 or suffix_of(path) not in RUN_BY))


def is_code(path: str) -> bool:
    """Whether the file is source code, and not part of the tests."""
    suffix = suffix_of(path)
    return (suffix in RUN_BY or suffix in _OTHER_CODE) and not is_for_tests(path)


def is_named_as_test(path: str) -> bool:
    return bool(_NAMED_AS_TEST.search(path))


def may_hold_tests(path: str) -> bool:
    if "est" not in path and "spec" not in path:  # this is quicker than the patterns, and settles most paths
        return False
    return suffix_of(path) in RUN_BY and (is_named_as_test(path) or bool(_AMONG_TESTS.search(path)))


def is_loaded_unasked(path: str) -> bool:
    """Whether merely adding this file can change what existing tests do."""
    return bool(_LOADED_UNASKED.search(path))
