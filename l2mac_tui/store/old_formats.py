"""Brings the files that an earlier format kept beside its journal up to date."""

from l2mac_tui.store.file_store import FileStore


def migrate(store: FileStore) -> None:
    """Format 1 left files in Git LFS alone. They are now committed like any others."""
    conversions = store.conversions
    if in_lfs := conversions.lfs.among(conversions.hidden):
        conversions.hidden -= in_lfs - conversions.overlooked_by_git()
        conversions.save()
