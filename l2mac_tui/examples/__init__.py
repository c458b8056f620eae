"""Example tasks. Each is a Markdown file here, named <example>.<domain>.md."""

from pathlib import Path

_FILES = sorted(Path(__file__).parent.glob("*.md"))
EXAMPLES = {path.name.partition(".")[0]: path for path in _FILES}


def example(name: str) -> tuple[str, str]:
    """Return the example's task and the name of its domain."""
    path = EXAMPLES[name]
    task = path.read_text(encoding="utf-8")
    domain = path.name.split(".")[1]
    return task, domain
