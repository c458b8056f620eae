"""The file that holds an exported run: a zip, whose comment is the SHA-256 of all the bytes before it."""

import hashlib
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO

from pydantic import BaseModel, ValidationError

from l2mac_tui import limits
from l2mac_tui.errors import Refusal
from l2mac_tui.journal.codec import FORMAT_VERSION
from l2mac_tui.store.worktree.name_rules import EXPORT_SUFFIX

MANIFEST = "manifest.json"
EVENTS = "events.jsonl"
BLOBS = "blobs.jsonl"
PACK = "objects.pack"
LFS_PREFIX = "lfs-"
NEWER = "a newer l2mac-tui has exported it. Upgrade to import it"
_PARTS = (MANIFEST, EVENTS, BLOBS, PACK)
_LFS_FILE = re.compile(rf"{LFS_PREFIX}[0-9a-f]{{64}}")
_START_OF_A_ZIP = b"PK\x03\x04"
_DIGEST_LENGTH = 64
_CHUNK_BYTES = 1 << 20


class Manifest(BaseModel):
    format: int = FORMAT_VERSION  # the journal's
    prefix: str  # the store's folder in its repository, as "web/"
    cut: list[str]  # the packed commits that lack a parent
    left_behind: list[str]  # the flags that the run had, and that an import does not bring


class Unusable(Refusal):
    def __init__(self, file: Path, why: str) -> None:
        super().__init__(f"{file} cannot be imported: {why}. Nothing was changed.")


def write(folder: Path, file: Path) -> None:
    """Pack the folder's files into a new file, which appears only once it is whole."""
    parts = sorted(folder.iterdir())
    if _is_too_large({part.name: part.stat().st_size for part in parts}):
        raise Refusal("The run is too large to export. Push its branch instead, and pass on `report --html`.")
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".", suffix=file.suffix, delete=False) as draft:
        try:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
                archive.comment = b"0" * _DIGEST_LENGTH
                for part in parts:
                    is_compressed = part.name == PACK
                    archive.write(part, part.name, zipfile.ZIP_STORED if is_compressed else None)
            draft.write(_digest_of(draft))
            draft.flush()
            Path(draft.name).rename(file)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _is_too_large(sizes: dict[str, int]) -> bool:
    return (
        sum(sizes.values()) > limits.EXPORT_BYTES
        or sizes[EVENTS] > limits.EXPORT_EVENTS_BYTES
        or sizes[MANIFEST] > limits.INPUT_BYTES
    )


def _digest_of(archive: IO[bytes]) -> bytes:
    """Return the digest of all but the comment, and leave the position at the comment's start."""
    left = archive.seek(0, os.SEEK_END) - _DIGEST_LENGTH
    archive.seek(0)
    digest = hashlib.sha256()
    while left > 0:
        chunk = archive.read(min(left, _CHUNK_BYTES))
        digest.update(chunk)
        left -= len(chunk) or left
    archive.seek(archive.tell())  # a buffered file needs this between reading and writing
    return digest.hexdigest().encode()


def unpack(file: Path, folder: Path) -> Manifest:
    """Check the file, and put its parts in the folder."""
    if not file.is_file():
        raise Refusal(f"There is no file {file}. Check the path.")
    if file.stat().st_size > limits.EXPORT_BYTES:
        raise Unusable(file, f"it is over the limit of {limits.EXPORT_BYTES:,} bytes")
    with file.open("rb") as opened:
        _check_is_whole(file, opened)
        try:
            with zipfile.ZipFile(opened) as archive:
                _extract(file, archive, folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError) as error:
            raise Unusable(file, "it is damaged") from error
    return _manifest_in(file, folder)


def _check_is_whole(file: Path, opened: IO[bytes]) -> None:
    if opened.read(len(_START_OF_A_ZIP)) != _START_OF_A_ZIP:
        raise Unusable(file, "it is not an exported run. A program goes to `run --program`")
    if _digest_of(opened) == opened.read():
        return
    if _holds_an_export(opened):
        raise Unusable(file, "it is a zip with an exported run inside. Unpack it first")
    raise Unusable(file, "it has been cut short or altered since it was exported. Get it again")


def _holds_an_export(opened: IO[bytes]) -> bool:
    """Tell whether this is a zip around an export, which is how a CI service hands out its artifacts."""
    try:
        return any(name.endswith(EXPORT_SUFFIX) for name in zipfile.ZipFile(opened).namelist())
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        return False


def _extract(file: Path, archive: zipfile.ZipFile, folder: Path) -> None:
    sizes = {part.filename: part.file_size for part in archive.infolist()}
    names = [name for name in sizes if name in _PARTS or _LFS_FILE.fullmatch(name)]
    if not set(names).issuperset(_PARTS):
        raise Unusable(file, "it lacks some of its parts")
    if _is_too_large(sizes):
        raise Unusable(file, "it would unpack to more than the limit")
    for name in names:
        with archive.open(name) as source, (folder / name).open("wb") as target:  # it gives no more than its size
            shutil.copyfileobj(source, target)


def _manifest_in(file: Path, folder: Path) -> Manifest:
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except ValidationError as error:
        raise Unusable(file, "its manifest is damaged") from error
    if manifest.format != FORMAT_VERSION:
        raise Unusable(file, NEWER)
    return manifest
