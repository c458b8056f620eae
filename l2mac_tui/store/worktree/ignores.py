"""What stays out of history and away from agents: the project's ignored files, caches and likely secrets."""

import os
import re
from fnmatch import translate
from pathlib import Path

from l2mac_tui.store.git.ignore_query import IgnoreQuery
from l2mac_tui.store.git.repository import Repository, join_paths, split_paths
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.memo import Memo
from l2mac_tui.store.worktree.scan_cache import ScanCache

CACHES = (
    "__pycache__/", "*.pyc", ".pytest_cache/", ".ruff_cache/", ".mypy_cache/", ".hypothesis/", ".tox/", ".nox/",
    ".venv/", "venv/", "*.egg-info/", ".coverage", "htmlcov/", "node_modules/", ".nyc_output/", ".gradle/",
    "**/target/debug/", "**/target/release/", "**/target/tmp/", "**/target/.rustc*", "CACHEDIR.TAG", "junit*.xml",
    "TEST-*.xml", "*.tsbuildinfo", "**/target/*classes/", "**/target/generated-*sources/", "**/target/maven-status/",
    "**/target/surefire*/", "**/build/classes/", "**/build/reports/", "**/build/test-results/", "**/build/tmp/",
    "**/.yarn/install-state.gz", ".DS_Store", disk.DRAFT,
)  # fmt: skip
_EDITORS = (".*.sw[a-p]", ".#*", "*~", "[#]*#", "*___jb_tmp___", "*___jb_old___", "*.kate-swp", ".goutputstream-*")
SECRETS = (
    ".env", ".env.*", "*.pem", "*.key", "*.p12", "*.pfx", "id_rsa", "id_ecdsa", "id_ed25519", ".netrc", ".pypirc",
    ".git-credentials", "credentials.json", ".aws", ".ssh", "*.env", ".npmrc", "secrets.json", "secrets.toml",
    "secrets.y*ml",
)  # fmt: skip
_TEMPLATES = (".env.example", ".env.sample", ".env.template", "example.env", "sample.env")
_SECRET_IF_IGNORED = (*SECRETS, ".envrc", "*secret*", "*credential*", "*token*", "*password*")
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


def original_of(path: str) -> str:
    """The file that this one is a backup of, going by its name; or else the path itself."""
    folder, slash, name = path.rpartition("/")
    found = _BACKUP.fullmatch(name)
    return folder + slash + found[found.lastindex or 0] if found else path


def looks_secret(path: str, *, surely: bool = False) -> bool:
    name = path.rpartition("/")[2]
    if not _SIGN_OF_A_SECRET.search(name.lower()) or name.endswith(_COMPILED_ENDINGS):
        return False
    pattern = _SECRET if surely else _MAYBE_SECRET
    return bool(pattern.match(name) or pattern.match(original_of(name)))


def is_template(name: str) -> bool:
    return name in _TEMPLATES


def has_cache_name(name: str, *, is_folder: bool) -> bool:
    if is_folder:
        return name in _CACHE_FOLDERS or name.endswith(".egg-info")
    return name.endswith(_CACHE_ENDINGS) or (name[0] in ".C" and bool(_CACHE_FILE.match(name)))


def is_disposable(root: Path, path: str) -> bool:
    """For an ignored path: whether it is a cache or an environment."""
    parent, _, name = path.rpartition("/")
    is_folder = (root / path).is_dir()
    if has_cache_name(name, is_folder=is_folder):
        return True
    if is_folder and any(os.access(f"{root}/{path}/{marker}", os.F_OK) for marker in CACHE_MARKERS):
        return True
    return bool(parent) and os.access(f"{root}/{parent}/CACHEDIR.TAG", os.F_OK)  # as Cargo's target/debug


def is_dependency(place: str) -> bool:
    return bool(_DEPENDENCY.fullmatch(place.rpartition("/")[2]))


def is_build_output(place: str) -> bool:
    """For what an ignore rule names itself. Inside a folder of data, such a name means nothing."""
    return bool(_BUILD_OUTPUT.match(place.rpartition("/")[2]))


def may_be_output(place: str) -> bool:
    """Whether a build or a test may have to write there. The user may keep results in it all the same."""
    return bool(_ANY_OUTPUT.match(place.rpartition("/")[2]))


def is_log(path: str) -> bool:
    """Reports of tests count too."""
    return bool(_REPORT.match(path.rpartition("/")[2]))


def is_byproduct(path: str) -> bool:
    """Whether a change to this ignored file is probably no more than a trace of a build or a test."""
    return is_log(path) or path.endswith(".so") or any(map(_ANY_OUTPUT.match, path.split("/")[:-1]))


def is_tied_to_its_place(folder: Path) -> bool:
    """Whether it is a build that names its sources by whole paths, so that a copy would build the wrong ones."""
    return any(os.access(folder / name, os.F_OK) for name in ("CMakeCache.txt", "meson-info", "config.status"))


class Ignores:
    """Paths are relative to the top of the repository."""

    def __init__(self, repository: Repository, folder: Path, scans: ScanCache) -> None:
        self._repository = repository
        self._scans = scans
        self._memo = Memo(folder / "protected.json", list[str])
        self._protected = set(self._memo.load() or ())
        self._changing = False
        self.repositories: list[str] = []  # the nested ones that git did not track at the last listing
        self._by_rules: list[str] = []  # what git ignored as the change began, and the state of its rules then
        self._rules: dict[str, disk.Stamp | None] = {}
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
        personal = Path(repository.config.get("core.excludesfile") or default).expanduser()
        rules = "\n".join([*CACHES, *_EDITORS, *SECRETS, *(f"!{name}" for name in _TEMPLATES), ""]).encode()
        disk.save(folder / "exclude", rules + (personal.read_bytes() if personal.is_file() else b""))
        repository.overrides["core.excludesFile"] = str(folder / "exclude")

    @property
    def protected(self) -> frozenset[str]:
        return frozenset(self._protected)

    def is_protected(self, path: str) -> bool:
        """Whether it was ignored once, whatever .gitignore says now."""
        if path.rpartition("/")[2] == disk.DRAFT:
            return True
        return bool(self._protected) and disk.is_within(path, self._protected)

    def _ignored_by_rules(self, paths: list[str], ok: tuple[int, ...] = (0, 1)) -> set[str]:
        # The leading ./ keeps a name that starts with a colon from being read as pathspec magic.
        asked = join_paths([f"./{path}" for path in paths])
        found = self._repository.git("check-ignore", "--no-index", "-z", "--stdin", data=asked, ok=ok)
        return {path.removeprefix("./") for path in split_paths(found)}

    def is_ignored(self, path: str) -> bool:
        """Do what `ignored_among` does for one path, usually with no new process."""
        query = self._scans.answer("ignore query", lambda: IgnoreQuery(self._repository))
        for candidate in {path, original_of(path)}:
            by_rules = query.is_ignored(candidate)
            if by_rules is None:
                return bool(self.ignored_among([path]))
            if by_rules or self.is_protected(candidate):
                return True
        return False

    def ignored_among(self, paths: list[str]) -> set[str]:
        """Backups of ignored files count too."""
        originals = {path: original_of(path) for path in paths}
        asked = sorted({*paths, *originals.values()})
        ignored = self._ignored_by_rules(asked) | set(filter(self.is_protected, asked))
        return {path for path in paths if path in ignored or originals[path] in ignored}

    def _listed_by_git(self) -> list[str]:
        ignored = self._scans.ignored()
        self.repositories = ignored.repositories
        return ignored.paths

    def _with_exposed(self, listed: list[str]) -> list[str]:
        others = self._protected.difference(listed)
        return sorted([*listed, *(path for path in others if os.path.lexists(self._repository.top / path))])

    def ignored_now(self) -> list[str]:
        return self._with_exposed(self._listed_by_git())

    def before_change(self) -> list[str]:
        """Protects and returns all that is ignored now, before we do anything that could change the rules."""
        self._changing = True
        listed = self._listed_by_git()
        ignored = self._with_exposed(listed)
        self._remember(set(ignored))
        self._by_rules = listed
        folders = ("", *disk.folders_above_all(listed))
        files = [f"{self._repository.top}/{folder}/.gitignore" for folder in folders]
        self._rules = {file: disk.stamp(file) for file in (*files, f"{self._repository.common_dir}/info/exclude")}
        return ignored

    def after_change(self) -> None:
        """Keeps protecting only what our change exposed. The rest is again the user's to stop ignoring."""
        if self._changing and self._protected:
            has_same_rules = all(disk.stamp(file) == stamp for file, stamp in self._rules.items())
            exposed = self._protected.difference(self._by_rules if has_same_rules else ())
            if exposed:
                # Git gives up at a path that is now behind a link; the rest then stays protected.
                exposed -= self._ignored_by_rules(sorted(exposed), ok=(0, 1, 128))
            top = self._repository.top
            self._remember({path for path in exposed if not disk.is_in_nested_repository(top, path)})
        self._changing = False

    def release(self, repository: str) -> None:
        """For a nested repository that is still whole. Git keeps that out by itself."""
        if not self._changing and repository in self._protected:
            self._remember(self._protected - {repository})

    def protect(self, paths: list[str]) -> None:
        self._remember(self._protected.union(paths))

    def _remember(self, protected: set[str]) -> None:
        if protected != self._protected:
            self._memo.save(list(protected))
            self._protected = protected
