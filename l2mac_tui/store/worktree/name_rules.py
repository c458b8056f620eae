"""Tells from its name what a file probably is: a secret, a backup, a cache, a dependency or the output of a build."""

import os
import re
from collections.abc import Sequence
from fnmatch import translate
from pathlib import Path

from l2mac_tui.store.worktree import disk

CACHES = (
    "__pycache__/", "*.pyc", ".pytest_cache/", ".ruff_cache/", ".mypy_cache/", ".hypothesis/", ".tox/", ".nox/",
    ".venv/", "venv/", "*.egg-info/", ".coverage", "htmlcov/", "node_modules/", ".nyc_output/", ".gradle/",
    "**/target/debug/", "**/target/release/", "**/target/tmp/", "**/target/.rustc*", "CACHEDIR.TAG", "junit*.xml",
    "TEST-*.xml", "*.tsbuildinfo", "**/target/*classes/", "**/target/generated-*sources/", "**/target/maven-status/",
    "**/target/surefire*/", "**/build/classes/", "**/build/reports/", "**/build/test-results/", "**/build/tmp/",
    "**/.yarn/install-state.gz", ".DS_Store", disk.DRAFT,
)  # fmt: skip
EXPORT_SUFFIX = ".l2mac"  # an exported run has the whole journal, which does not belong in a commit
_EDITOR_FILES = (".*.sw[a-p]", ".#*", "*~", "[#]*#", "*___jb_tmp___", "*___jb_old___", "*.kate-swp", ".goutputstream-*")
SECRETS = (
    ".env", ".env.*", "*.pem", "*.key", "*.p12", "*.pfx", "id_rsa", "id_ecdsa", "id_ed25519", ".netrc", ".pypirc",
    ".git-credentials", "credentials.json", ".aws", ".ssh", "*.env", ".npmrc", "secrets.json", "secrets.toml",
    "secrets.y*ml",
)  # fmt: skip
_TEMPLATES = (".env.example", ".env.sample", ".env.template", "example.env", "sample.env")
_SECRET_IF_IGNORED = (*SECRETS, ".envrc", "*secret*", "*credential*", "*token*", "*password*")
_SECRET_STEM = re.compile(r"\.?(secret|credential)s?(\.|$)", re.IGNORECASE)
_BACKUP = re.compile(
    r"#(.+)#|\.(.+)\.(?:sw[a-p]|kate-swp|un~)"
    r"|(.+?)(?:\.~\d+~|~|___jb_(?:tmp|old)___|\.(?:bak|backup|old|orig|save|tmp|crswap|swp)(?:\.?\d+)?| copy)"
)
# What a tool makes again by itself. Nothing else out of history goes without a copy or a guard.
CACHE_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_CACHE_FOLDERS = frozenset({
    "__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".hypothesis", ".tox", ".nox", ".eggs",
    "node_modules", ".nyc_output", ".gradle", ".pnpm-store", ".turbo", ".vite", ".parcel-cache",
})  # fmt: skip
_CACHE_FILE = re.compile(
    r"(\.coverage(\..*)?|\.DS_Store|\.eslintcache|\.rustc_info\.json|CACHEDIR\.TAG|\.l2mac-draft"
    r"|\..*\.sw[a-p]|\.#.*|\.goutputstream-.*)\Z"  # an editor's own, which it removes when it closes the file
)
_COMPILED_ENDINGS = (".pyc", ".o", ".class")
_CACHE_ENDINGS = (*_COMPILED_ENDINGS, ".tsbuildinfo", ".kate-swp", "___jb_tmp___", "___jb_old___")
_BUILT = (
    "build", "dist", "target", "obj", "coverage", "htmlcov", "*cache", "*caches", ".next", ".nuxt", ".svelte-kit",
    "_build", "cmake-build-*",
)  # fmt: skip
_PERHAPS_BUILT = ("out", "output", "bin", "tmp", "temp", "log", "logs", "site", "generated")
_REPORTS = ("junit*.xml", "TEST-*.xml", "*.log", "*.log.[0-9]")
# In a project's folder, the file tools take this name for its Python's own, wherever that is.
SITE_PACKAGES = "site-packages"
LIBRARY_FOLDERS = ("node_modules", SITE_PACKAGES, "dist-packages", "vendor", "gems")
# Package managers write these, and they belong in the project.
_LOCK_FILES = (
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "uv.lock",
    "poetry.lock", "Pipfile.lock", "Cargo.lock", "go.sum", "Gemfile.lock", "composer.lock", "mix.lock",
)  # fmt: skip
_DEPENDENCY = re.compile(r"node_modules|vendor|\.yarn|\.pnp\..*|\.pnpm-store|\.eggs|\.terraform|.*\.(egg-info|so)")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)), re.IGNORECASE)


_SECRET = _any_of(*SECRETS)
_MAYBE_SECRET = _any_of(*_SECRET_IF_IGNORED)
_BUILD_OUTPUT = _any_of(*_BUILT)
_ANY_OUTPUT = _any_of(*_BUILT, *_PERHAPS_BUILT)
_REPORT = _any_of(*_REPORTS)
# A name must have one of these in it. Searching for them first is many times quicker, and lets a tokenizer pass.
_SIGN_OF_A_SECRET = re.compile(
    r"\.(?:env|pem|key|p12|pfx|netrc|pypirc|aws|ssh|npmrc)|id_[re]|secret|credential|token(?!i[sz])|password"
)


def _name_of(path: str) -> str:
    return path.rpartition("/")[2]


def default_ignore_rules() -> str:
    """Return the rules that hold in every store, as the text of a .gitignore file."""
    exceptions = [f"!{name}" for name in _TEMPLATES]
    rules = [*CACHES, *_EDITOR_FILES, *SECRETS, f"*{EXPORT_SUFFIX}", *exceptions]
    return "\n".join(rules) + "\n"


def original_of(path: str) -> str:
    """Return the file that this one is a backup of, going by its name. Otherwise return the path itself."""
    folder, slash, name = path.rpartition("/")
    found = _BACKUP.fullmatch(name)
    if not found:
        return path
    original_name = found[found.lastindex or 0]
    return folder + slash + original_name


def looks_secret(path: str, *, surely: bool = False) -> bool:
    """Tell whether the name is a secret's. Without `surely`, names that count only for ignored files match too."""
    name = _name_of(path)
    if not _SIGN_OF_A_SECRET.search(name.lower()) or name.endswith(_COMPILED_ENDINGS):
        return False
    pattern = _SECRET if surely else _MAYBE_SECRET
    return bool(pattern.match(name) or pattern.match(original_of(name)))


def is_secret(path: str) -> bool:
    """Tell whether a file seems secret, though it is committed. Such a file goes only to an agent that asks for it."""
    return any(looks_secret(part, surely=True) or _SECRET_STEM.match(part) for part in path.split("/"))


def is_template(name: str) -> bool:
    return name in _TEMPLATES


def has_cache_name(name: str, *, is_folder: bool) -> bool:
    if is_folder:
        return name in _CACHE_FOLDERS or name.endswith(".egg-info")
    if name.endswith(_CACHE_ENDINGS):
        return True
    # The first letter rules out most names more quickly than the pattern does.
    return name[0] in ".C" and bool(_CACHE_FILE.match(name))


def is_disposable(root: Path, path: str) -> bool:
    """Tell whether an ignored path is a cache or an environment."""
    parent, _, name = path.rpartition("/")
    is_folder = (root / path).is_dir()
    if has_cache_name(name, is_folder=is_folder):
        return True
    if is_folder and any(os.access(f"{root}/{path}/{marker}", os.F_OK) for marker in CACHE_MARKERS):
        return True
    return bool(parent) and os.access(f"{root}/{parent}/CACHEDIR.TAG", os.F_OK)  # as Cargo's target/debug


def is_dependency(path: str) -> bool:
    return bool(_DEPENDENCY.fullmatch(_name_of(path)))


def is_lock_file(path: str) -> bool:
    return _name_of(path) in _LOCK_FILES


def is_needed_by_programs(root: Path, path: str) -> bool:
    """Tell whether this is an installed package, a lock file, a template, a cache or a build's output.

    Teams deny these to save tokens, or in passing. Nothing could be installed, built or tested without them.
    """
    if is_lock_file(path) or is_template(_name_of(path)):
        return True
    if looks_secret(path, surely=True):
        return False
    levels = [*disk.folders_above(path), path]
    return any(is_dependency(each) or is_build_output(each) or is_disposable(root, each) for each in levels)


def is_hidden_in_library(names: Sequence[str]) -> bool:
    """Tell whether a path with these parts is kept from agents although it lies among installed libraries."""
    return any(name == ".git" or looks_secret(name, surely=True) for name in names)


def is_build_output(path: str) -> bool:
    """Tell whether a path that an ignore rule names is a build's. Inside a folder of data, the name means nothing."""
    return bool(_BUILD_OUTPUT.match(_name_of(path)))


def may_be_output(path: str) -> bool:
    """Tell whether a build or a test may have to write there. The user may keep results in it all the same."""
    return bool(_ANY_OUTPUT.match(_name_of(path)))


def is_log(path: str) -> bool:
    """Tell whether this is a log or a report of tests."""
    return bool(_REPORT.match(_name_of(path)))


def is_byproduct(path: str) -> bool:
    """Tell whether a change to this ignored file is probably no more than a trace of a build or a test."""
    if is_log(path) or path.endswith(".so"):
        return True
    folders = path.split("/")[:-1]
    return any(map(_ANY_OUTPUT.match, folders))


def has_absolute_paths(folder: Path) -> bool:
    """Tell whether this is a build that names its sources by absolute paths, so that a copy builds the wrong ones."""
    return any(os.access(folder / name, os.F_OK) for name in ("CMakeCache.txt", "meson-info", "config.status"))
