"""Lists git's settings in order, with where each comes from. `Repository.config` has only each one's last value."""

from typing import NamedTuple

from l2mac_tui.store.git.repository import Repository, split_paths


class Setting(NamedTuple):
    key: str
    value: str
    file: str  # absolute, or from the repository's top; empty for one of our own overrides


def list_settings(repository: Repository) -> list[Setting]:
    items = split_paths(repository.git("config", "--list", "--show-origin", "-z"))
    settings = []
    for origin, item in zip(items[::2], items[1::2], strict=True):
        key, has_value, value = item.partition("\n")
        if not has_value:
            value = "true"
        _kind, _, file = origin.partition(":")
        settings.append(Setting(key, value, file))
    return settings
