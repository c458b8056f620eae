"""Tracked files that git calls clean although their bytes on disk are not those of their blob."""

from pathlib import Path

from l2mac_tui.store.git.lfs import Lfs
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import Files, blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.cache_file import CacheFile

_ENCRYPTING = ("crypt", "sops", "secret")  # parts of a filter's name
_ORDINARY_FILE = "H"  # its tag in `git ls-files -v`


def _is_all_crlf(data: bytes) -> bool:
    crlf_count = data.count(b"\r\n")
    if not crlf_count or b"\0" in data:
        return False
    return data.count(b"\n") == crlf_count and data.count(b"\r") == crlf_count


def _suggests_encryption(filter_name: str) -> bool:
    return any(word in filter_name.lower() for word in _ENCRYPTING)


class Conversions:
    """Converts line ends and LFS files back and forth, as git would.

    Any other such file is left alone: following a filter would mean running it, and a local change that is hidden
    from git is not ours to commit.
    """

    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._cache_file = CacheFile(folder / "forms.json", dict[str, list[str]])
        self.lfs = Lfs(repository)
        saved = self._cache_file.load()
        self.are_known = saved is not None
        saved = saved or {}
        self._crlf = set(saved.get("crlf", ()))  # files with CRLF on disk and LF in git
        self.hidden = set(saved.get("hidden", ()))  # files that differ in a way that git does not show
        self._encrypts = any(_suggests_encryption(key) for key in repository.config if key.startswith("filter."))

    def to_blob(self, path: str, data: bytes) -> bytes:
        if path in self._crlf and _is_all_crlf(data):
            return data.replace(b"\r\n", b"\n")
        return data

    def to_disk(self, path: str, blob: bytes) -> bytes | Path:
        """Return the bytes to write for a blob, or the file in the LFS folder to copy."""
        lfs_file = self.lfs.content(blob)
        if lfs_file and self.lfs.among([path]):
            return lfs_file
        if path in self._crlf and b"\r" not in blob and b"\0" not in blob:
            return blob.replace(b"\n", b"\r\n")
        return blob

    def left_alone(self, paths: list[str]) -> set[str]:
        """Return those of the paths that are neither read nor committed."""
        found = self.hidden.intersection(paths)
        if self._encrypts and paths:
            for path, filter_name in self._repository.attributes(paths, "filter"):
                if _suggests_encryption(filter_name):
                    found.add(path)  # a commit would hold it unencrypted
        return found

    def overlooked_by_git(self) -> set[str]:
        """Return the files that are marked skip-worktree or assume-unchanged."""
        repository = self._repository
        listing = split_paths(repository.git("ls-files", "-v", "-z", "--", repository.pathspec()))
        # Each item is a tag, a space and a path.
        return {item[2:].removeprefix(repository.prefix) for item in listing if item[0] != _ORDINARY_FILE}

    def learn(self, files: Files, paths: list[str] | None = None) -> None:
        """Find the converted files: among all when a run starts, and later among those in the user's own commits."""
        root = self._repository.root
        overlooked = self.overlooked_by_git()
        if paths is None:
            paths = list(files)
            self._crlf = set()
            self.hidden = set()
        paths = [path for path in paths if path in files]
        filtered = self._with_attribute(paths, "filter", "working-tree-encoding")
        in_lfs = self.lfs.among(filtered) - overlooked
        may_be_hidden = overlooked | (filtered - in_lfs)
        may_be_crlf = self._with_converted_line_ends(paths) - in_lfs

        for path in (may_be_hidden | may_be_crlf).intersection(paths):
            blob = files[path].blob
            if disk.holds(root, path, blob):
                continue
            data = disk.bytes_at(root, path)
            if _is_all_crlf(data) and blob_hash(data.replace(b"\r\n", b"\n")) == blob:
                self._crlf.add(path)
            elif path in may_be_hidden:
                self.hidden.add(path)
        self.save()

    def _with_attribute(self, paths: list[str], *names: str) -> set[str]:
        return {path for path, _ in self._repository.attributes(paths, *names)}

    def _with_converted_line_ends(self, paths: list[str]) -> set[str]:
        if self._repository.config.get("core.autocrlf", "false") != "false":
            return set(paths)
        return self._with_attribute(paths, "text", "eol")

    def save(self) -> None:
        self._cache_file.save({"crlf": sorted(self._crlf), "hidden": sorted(self.hidden)})
