"""Tells from a path whether the file is code, holds tests, or only supports tests.

These functions are called for every path in the store. So each first looks for a few letters that all matches of its
patterns contain, which is much quicker than the patterns and settles most paths.
"""

import re

from l2mac_tui.evaluator.checks.check import NODE_SUFFIXES

# For the suffix of each language, the toolchains that run its tests.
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
_OTHER_CODE_SUFFIXES = ("h", "hpp", "ex", "erl", "clj", "ml", "pl", "r", "vue", "svelte", "astro", "html", "css", "sql")
_CODE_SUFFIXES = frozenset((*RUN_BY, *_OTHER_CODE_SUFFIXES))

_TEST_FOLDER = r"(tests?|__tests__|__mocks__|__snapshots__|__fixtures__|test-?data|src/\w+Test)/"
_TEST_NAME = (
    r"test[_.-][^/]*|tests?\.\w+|conftest\.py|run_?tests\.\w+|setupTests\.\w+"
    r"|[^/]*[._-](tests?|specs?(?!\.py$))\.[\w.]+"
)
_FOR_TESTS = re.compile(rf"(^|/)({_TEST_FOLDER}|({_TEST_NAME})$)")
_PERHAPS_FOR_TESTS = re.compile(r"(^|/)(testing|specs?|fixtures)/")
_NAMED_AS_TEST = re.compile(r"(^|/)test_[^/]*$|([._-](test|spec)|Tests?)\.\w+$")
_IN_TEST_FOLDER = re.compile(r"(^|/)(tests?|spec|__tests__)/[^/]*$")
# A runner loads these although no test names them.
_AUTO_LOADED = re.compile(r"(^|/)(conftest\.py|setupTests\.\w+|__mocks__/.*|tests?/(.*/)?__init__\.py)$")


def suffix_of(path: str) -> str:
    """Return the file's suffix in lower case, without the dot. This is quicker than `splitext`."""
    name = path.rpartition("/")[2]
    stem, _, suffix = name.rpartition(".")
    if not stem.lstrip("."):  # there is no dot, or it only marks a hidden file
        return ""
    return suffix.lower()


def is_code(path: str) -> bool:
    """Tell whether the file is source code, and not part of the tests."""
    return suffix_of(path) in _CODE_SUFFIXES and not is_for_tests(path)


def is_for_tests(path: str) -> bool:
    """Tell whether the file is a test, a fixture, a snapshot or a helper of tests."""
    may_match = "est" in path or "spec" in path or "fixtures" in path or "mocks" in path or "snapshots" in path
    if not may_match:
        return False
    if _FOR_TESTS.search(path):
        return True
    folder = _PERHAPS_FOR_TESTS.search(path)
    if not folder:
        return False
    # Further down, code in a folder with such a name is as likely to be part of the product.
    is_at_the_top = folder.start() == 0
    return is_at_the_top or suffix_of(path) not in RUN_BY


def is_named_as_test(path: str) -> bool:
    if "est" not in path and "spec" not in path:
        return False
    return bool(_NAMED_AS_TEST.search(path))


def may_hold_tests(path: str) -> bool:
    if "est" not in path and "spec" not in path:
        return False
    if suffix_of(path) not in RUN_BY:
        return False
    return is_named_as_test(path) or bool(_IN_TEST_FOLDER.search(path))


def is_auto_loaded(path: str) -> bool:
    """Tell whether merely adding this file can change what existing tests do."""
    if "est" not in path and "mocks" not in path:
        return False
    return bool(_AUTO_LOADED.search(path))
