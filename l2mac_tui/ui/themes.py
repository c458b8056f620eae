"""Loads the themes that ship with the package and the user's own, and saves the user's choice."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from textual.theme import Theme

from l2mac_tui.config.settings import config_file, config_folder, load_config
from l2mac_tui.config.toml_files import load_toml
from l2mac_tui.errors import Refusal
from l2mac_tui.text import one_line, read_input

Colour = Annotated[str, Field(pattern=r"^#([0-9a-fA-F]{3}){1,2}$")]


class ThemeFile(BaseModel):
    model_config = ConfigDict(extra="forbid")
    dark: bool = True
    background: Colour
    surface: Colour
    foreground: Colour
    muted: Colour
    border: Colour
    primary: Colour
    accent: Colour
    success: Colour
    warning: Colour
    error: Colour

    def theme(self, name: str) -> Theme:
        variables = {
            "muted": self.muted,
            "quiet": self.border,
            "border-blurred": self.border,
            "scrollbar": self.border,
            "scrollbar-background": self.background,
            "text": self.foreground,
        }
        colours = self.model_dump(exclude={"muted", "border"})
        return Theme(name, secondary=self.accent, panel=self.surface, variables=variables, **colours)


def _shipped_themes_folder() -> Path:
    """Return the themes' folder, which is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    if (package / "themes").is_dir():
        return package / "themes"
    return package.parent / "themes"


def load_themes() -> tuple[dict[str, Theme], list[str]]:
    """Return the themes by name, and a notice for each file that is broken."""
    shipped_files = sorted(_shipped_themes_folder().glob("*.toml"))
    user_files = sorted(config_folder().glob("themes/*.toml"))
    themes = {}
    problems = []
    for path in shipped_files + user_files:  # the user's theme replaces a shipped one of the same name
        name = one_line(path.stem)
        try:
            themes[name] = load_toml(path, ThemeFile, "theme").theme(name)
        except Refusal as refusal:
            problems.append(str(refusal))
    return themes, problems


def remember_theme(name: str) -> None:
    """Save the theme in the settings file, and keep the rest of that file as the user wrote it."""
    import tomlkit  # these two would delay the first frame

    from l2mac_tui.store.worktree import disk

    load_config()  # refuses a broken file, which is then left alone
    path = config_file().resolve()
    text = ""
    if path.exists():
        text = read_input(path, "settings file")
    document = tomlkit.parse(text)
    document["theme"] = name
    try:
        disk.save(path, document.as_string().encode())
    except OSError as error:
        raise Refusal(f"Cannot save the theme in {path}: {error.strerror}.") from error
