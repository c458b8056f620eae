"""Theme files: those that ship, and the user's own."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from textual.theme import Theme

from l2mac_tui.config.settings import config_file, config_folder, load_config
from l2mac_tui.config.toml_files import load_toml
from l2mac_tui.errors import Refusal
from l2mac_tui.text import one_line, read_input

Colour = Annotated[str, Field(pattern=r"^#([0-9a-fA-F]{3}){1,2}$")]
_PACKAGE = Path(__file__).parent.parent
_SHIPPED = (
    _PACKAGE / "themes" if (_PACKAGE / "themes").is_dir() else _PACKAGE.parent / "themes"
)  # a wheel, or a checkout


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


def load_themes() -> tuple[dict[str, Theme], list[str]]:
    """The themes by name, and a notice for each file that is broken."""
    themes = {}
    problems = []
    for path in (*sorted(_SHIPPED.glob("*.toml")), *sorted(config_folder().glob("themes/*.toml"))):
        try:
            themes[one_line(path.stem)] = load_toml(path, ThemeFile, "theme").theme(one_line(path.stem))
        except Refusal as refusal:
            problems.append(str(refusal))
    return themes, problems


def remember_theme(name: str) -> None:
    """Keeps the rest of the file as the user wrote it, and leaves a broken one alone."""
    import tomlkit  # these two would delay the first frame

    from l2mac_tui.store.worktree import disk

    load_config()
    path = config_file().resolve()
    document = tomlkit.parse(read_input(path, "settings file") if path.exists() else "")
    document["theme"] = name
    try:
        disk.save(path, document.as_string().encode())
    except OSError as error:
        raise Refusal(f"Cannot save the theme in {path}: {error.strerror}.") from error
