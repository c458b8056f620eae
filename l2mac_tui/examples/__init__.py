"""Example tasks. Each is a Markdown file here, named <example>.<domain>.md."""

from pathlib import Path

EXAMPLES = {path.name.partition(".")[0]: path for path in sorted(Path(__file__).parent.glob("*.md"))}


def example(name: str) -> tuple[str, str]:
    """Its task and its domain."""
    return EXAMPLES[name].read_text(encoding="utf-8"), EXAMPLES[name].name.split(".")[1]
