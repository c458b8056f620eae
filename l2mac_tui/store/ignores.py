"""What stays out of history and away from agents: the project's ignored files, caches and likely secrets."""

import os
import re
from fnmatch import translate
from pathlib import Path

from l2mac_tui.store import disk
from l2mac_tui.store.memo import Memo
from l2mac_tui.store.repository import Repository, join_paths, split_paths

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
_BUILT = (
    "build", "dist", "target", "obj", "coverage", "*cache", "*caches", ".next", ".nuxt", ".turbo", ".svelte-kit",
    ".vite", ".eggs", ".pnpm-store", ".yarn", ".pnp.*", ".terraform", "_build", "cmake-build-*",
)  # fmt: skip
_BUILT_FILES = (".coverage.*", "*.o", "*.so", "*.class", "*.log")
_PERHAPS_BUILT = ("out", "output", "bin", "lib", "tmp", "temp", "log", "logs", "site", "vendor", "generated")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)), re.IGNORECASE)


_SECRET, _MAYBE_SECRET = _any_of(*SECRETS), _any_of(*_SECRET_IF_IGNORED)
_DISPOSABLE = _any_of(*(f"*/{name.removeprefix('**/').rstrip('/')}" for name in (*CACHES, *_EDITORS, *_BUILT_FILES)))
_OUTPUT = _any_of(*_BUILT)


def original_of(path: str) -> str:
    """The file that this one is a backup of, going by its name; or else the path itself."""
    folder, slash, name = path.rpartition("/")
    found = _BACKUP.fullmatch(name)
    return folder + slash + found[found.lastindex or 0] if found else path


def looks_secret(path: str, *, surely: bool = False) -> bool:
    pattern = _SECRET if surely else _MAYBE_SECRET
    return any(pattern.match(name.rpartition("/")[2]) for name in (path, original_of(path)))


def is_disposable(root: Path, path: str) -> bool:
    """For an ignored path, wherever it lies: whether it is a cache, an environment or the like."""
    markers = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    return bool(_DISPOSABLE.match(f"/{path}")) or any(os.access(f"{root}/{path}/{name}", os.F_OK) for name in markers)


def is_build_output(place: str) -> bool:
    """For what an ignore rule names itself. Inside a folder of data, such a name means nothing."""
    return bool(_OUTPUT.match(place.rpartition("/")[2]))


def is_tied_to_its_place(folder: Path) -> bool:
    """Whether it is a build that names its sources by whole paths, so that a copy would build the wrong ones."""
    return any(os.access(folder / name, os.F_OK) for name in ("CMakeCache.txt", "meson-info", "config.status"))


def may_be_built(place: str) -> bool:
    return place.rpartition("/")[2] in _PERHAPS_BUILT


class Ignores:
    """Paths are relative to the top of the repository."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._memo = Memo(folder / "protected.json", list[str])
        self._protected = set(self._memo.load() or ())
        self._changing = False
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
        return bool(self._protected) and not self._protected.isdisjoint((path, *disk.folders_above(path)))

    def _ignored_by_rules(self, paths: list[str], ok: tuple[int, ...] = (0, 1)) -> set[str]:
        # The leading ./ keeps a name that starts with a colon from being read as pathspec magic.
        asked = join_paths([f"./{path}" for path in paths])
        found = self._repository.git("check-ignore", "--no-index", "-z", "--stdin", data=asked, ok=ok)
        return {path.removeprefix("./") for path in split_paths(found)}

    def ignored_among(self, paths: list[str]) -> set[str]:
        """Backups of ignored files count too."""
        originals = {path: original_of(path) for path in paths}
        asked = sorted({*paths, *originals.values()})
        ignored = self._ignored_by_rules(asked) | set(filter(self.is_protected, asked))
        return {path for path in paths if path in ignored or originals[path] in ignored}

    def ignored_now(self) -> list[str]:
        options = ("--porcelain", "-z", "--no-renames", "--ignored=matching", "--ignore-submodules=all", "-uall")
        items = split_paths(self._repository.git("status", *options))
        ignored = {item[3:].rstrip("/") for item in items if item[0] == "!"}
        return sorted(ignored | {path for path in self._protected if os.path.lexists(self._repository.top / path)})

    def before_change(self) -> list[str]:
        """Protects and returns all that is ignored now, before we do anything that could change the rules."""
        self._changing = True
        self._remember(set(ignored := self.ignored_now()))
        return ignored

    def after_change(self) -> None:
        """Keeps protecting only what our change exposed. The rest is again the user's to stop ignoring."""
        if self._changing and self._protected:
            # Git gives up at a path that is now behind a link; the rest then stays protected.
            self._remember(self._protected - self._ignored_by_rules(sorted(self._protected), ok=(0, 1, 128)))
        self._changing = False

    def protect(self, paths: list[str]) -> None:
        self._remember(self._protected.union(paths))

    def _remember(self, protected: set[str]) -> None:
        if protected != self._protected:
            self._memo.save(sorted(protected))
            self._protected = protected
