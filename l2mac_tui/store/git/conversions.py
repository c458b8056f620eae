"""Tracked files that git calls clean although their bytes on disk are not those of their blob."""

from pathlib import Path

from l2mac_tui.store.git.lfs import Lfs
from l2mac_tui.store.git.repository import Repository, split_paths
from l2mac_tui.store.records import Files, blob_hash
from l2mac_tui.store.worktree import disk
from l2mac_tui.store.worktree.memo import Memo

_ENCRYPTING = ("crypt", "sops", "secret")  # parts of a filter's name


def _is_all_crlf(data: bytes) -> bool:
    return 0 < data.count(b"\r\n") == data.count(b"\n") == data.count(b"\r") and b"\0" not in data


class Conversions:
    """Line ends and LFS are converted back and forth here too. Any other such file is left alone:
    following a filter would mean running it, and a local change hidden from git is not ours to commit."""

    def __init__(self, repository: Repository, folder: Path) -> None:
        self._repository = repository
        self._memo = Memo(folder / "forms.json", dict[str, list[str]])
        self.lfs = Lfs(repository)
        known = self._memo.load()
        self.are_known = known is not None
        self._crlf = set((known or {}).get("crlf", ()))
        self.hidden = set((known or {}).get("hidden", ()))
        filters = (key for key in repository.config if key.startswith("filter."))
        self._encrypts = any(word in key.lower() for key in filters for word in _ENCRYPTING)

    def to_blob(self, path: str, data: bytes) -> bytes:
        return data.replace(b"\r\n", b"\n") if path in self._crlf and _is_all_crlf(data) else data

    def to_disk(self, path: str, blob: bytes) -> bytes | Path:
        if (content := self.lfs.content(blob)) and self.lfs.among([path]):
            return content
        return blob.replace(b"\n", b"\r\n") if path in self._crlf and not {13, 0} & set(blob) else blob

    def left_alone(self, paths: list[str]) -> set[str]:
        found = self.hidden.intersection(paths)
        for path, value in self._repository.attributes(paths, "filter") if self._encrypts and paths else ():
            if any(word in value.lower() for word in _ENCRYPTING):
                found.add(path)  # a commit would hold it in the clear
        return found

    def overlooked_by_git(self) -> set[str]:
        """Return the files that are marked skip-worktree or assume-unchanged."""
        repository = self._repository
        listing = split_paths(repository.git("ls-files", "-v", "-z", "--", repository.pathspec()))
        return {item[2:].removeprefix(repository.prefix) for item in listing if item[0] != "H"}

    def learn(self, files: Files, paths: list[str] | None = None) -> None:
        """Looks at all files when a run starts, and later at those in the user's own commits."""
        repository = self._repository
        special = self.overlooked_by_git()
        if paths is None:
            paths = list(files)
            self._crlf = set()
            self.hidden = set()
        paths = [path for path in paths if path in files]
        filtered = {path for path, _ in repository.attributes(paths, "filter", "working-tree-encoding")}
        in_lfs = self.lfs.among(filtered) - special
        special |= filtered - in_lfs
        converts = repository.config.get("core.autocrlf", "false") != "false"
        converted = set(paths) if converts else {path for path, _ in repository.attributes(paths, "text", "eol")}
        for path in (special | converted - in_lfs).intersection(paths):
            if not disk.holds(repository.root, path, files[path].blob):
                data = disk.bytes_at(repository.root, path)
                if _is_all_crlf(data) and blob_hash(data.replace(b"\r\n", b"\n")) == files[path].blob:
                    self._crlf.add(path)
                elif path in special:
                    self.hidden.add(path)
        self.save()

    def save(self) -> None:
        self._memo.save({"crlf": sorted(self._crlf), "hidden": sorted(self.hidden)})
