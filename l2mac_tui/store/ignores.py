"""What stays out of history and away from agents: the project's ignored files, caches and likely secrets."""

import json
import os
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from l2mac_tui.store import disk
from l2mac_tui.store.repository import Repository, join_paths, split_paths

CACHES = (
    "__pycache__/", "*.pyc", ".pytest_cache/", ".ruff_cache/", ".mypy_cache/", ".hypothesis/", ".tox/", ".nox/",
    ".venv/", "venv/", "*.egg-info/", ".coverage", "htmlcov/", "node_modules/", ".nyc_output/", ".gradle/",
    "**/target/debug/", "**/target/release/", "**/target/tmp/", "**/target/.rustc*", "CACHEDIR.TAG", "junit*.xml",
    "TEST-*.xml", "*.tsbuildinfo", "**/target/*classes/", "**/target/generated-*sources/", "**/target/maven-status/",
    "**/target/surefire*/", "**/build/classes/", "**/build/reports/", "**/build/test-results/", "**/build/tmp/",
    "**/.yarn/install-state.gz", ".DS_Store", ".*.sw[a-p]", ".#*", disk.DRAFT,
)  # fmt: skip
SECRETS = (
    ".env", ".env.*", "*.pem", "*.key", "*.p12", "*.pfx", "id_rsa", "id_ecdsa", "id_ed25519", ".netrc", ".pypirc",
    ".git-credentials", "credentials.json", ".aws", ".ssh", "*.env", ".npmrc", "secrets.json", "secrets.toml",
    "secrets.y*ml",
)  # fmt: skip
_TEMPLATES = (".env.example", ".env.sample", ".env.template", "example.env", "sample.env")
_SECRET_IF_IGNORED = (*SECRETS, ".envrc", "*secret*", "*credential*", "*token*", "*password*")


def looks_secret(path: str) -> bool:
    return any(fnmatch(PurePosixPath(path).name.lower(), pattern) for pattern in _SECRET_IF_IGNORED)


class Ignores:
    """Paths are relative to the top of the repository."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._memory = folder / "protected.json"
        self._protected: set[str] = set(json.loads(self._memory.read_bytes())) if self._memory.exists() else set()
        self._changing = False
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
        personal = Path(repository.config.get("core.excludesfile") or default).expanduser()
        rules = "\n".join([*CACHES, *SECRETS, *(f"!{name}" for name in _TEMPLATES), ""]).encode()
        disk.save(folder / "exclude", rules + (personal.read_bytes() if personal.is_file() else b""))
        repository.overrides["core.excludesFile"] = str(folder / "exclude")

    def is_protected(self, path: str) -> bool:
        """Whether it was ignored once, whatever .gitignore says now."""
        place = PurePosixPath(path)
        if place.name == disk.DRAFT:
            return True
        return bool(self._protected) and any(str(part) in self._protected for part in (place, *place.parents))

    def _ignored_by_rules(self, paths: list[str], ok: tuple[int, ...] = (0, 1)) -> set[str]:
        # The leading ./ keeps a name that starts with a colon from being read as pathspec magic.
        asked = join_paths([f"./{path}" for path in paths])
        found = self._repository.git("check-ignore", "--no-index", "-z", "--stdin", data=asked, ok=ok)
        return {path.removeprefix("./") for path in split_paths(found)}

    def ignored_among(self, paths: list[str]) -> set[str]:
        return self._ignored_by_rules(paths) | set(filter(self.is_protected, paths))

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
            disk.save(self._memory, json.dumps(sorted(protected)).encode())
            self._protected = protected
