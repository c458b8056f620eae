"""Tool calls for scripted models."""

import re


def write(path, content="text\n"):
    return "write_file", {"path": path, "content": content}


def edit(path, old, new):
    return "edit_file", {"path": path, "old_text": old, "new_text": new}


def delete(path):
    return "delete_file", {"path": path}


def move(path, to):
    return "move_file", {"path": path, "to": to}


def search(pattern, **more):
    return "search_files", {"pattern": pattern, **more}


def read(path, **more):
    return "read_file", {"path": path, **more}


def shell(command, **more):
    return "run_command", {"command": command, **more}


def complete(summary="Done.", **more):
    return "complete_instruction", {"summary": summary, **more}


def link(**tests):
    """A completion. Each requirement has a test, or a list of them."""
    return complete(evidence=[{"requirement": name, "tests": each} for name, each in tests.items()])


def verdicts(*faults, **words):
    given = [{"requirement": name, "verdict": word, "evidence": f"SEEN {name}"} for name, word in words.items()]
    return "submit_review", {"verdicts": given, "faults": list(faults)}


def step(name, *covers):
    return {"title": f"Title {name}", "text": f"Do <{name}>.", "covers": list(covers)}


def plan(*steps, **more):
    return "submit_program", {"instructions": list(steps), **more}


def background(command):
    return shell(command, background=True)


def browse(*steps):
    """Each step is an action, or a tuple of an action, a target and perhaps a text."""
    as_tuples = [(step,) if isinstance(step, str) else step for step in steps]
    return "use_browser", {"steps": [dict(zip(("action", "target", "text"), each, strict=False)) for each in as_tuples]}


def fetch(url):
    return "read_url", {"url": url}


def recipe(text):
    return "submit_setup", {"recipe": text}


ASK = "ask_user", {"question": "What now?"}
CHECK = "run_checks", {}


def job_of(seen):
    return re.search(r"<(\w+)>", seen.opening)[1]


def in_turn(**scripts):
    """Each instruction's agent plays its own list of turns, and then completes."""

    def model(seen):
        script = scripts[job_of(seen)]
        turn = len(seen.messages) // 2
        return script[turn] if turn < len(script) else complete()

    return model


def pursues(**goals):
    """A model with no memory: it makes its instruction's first call that the request does not show as done."""

    def model(seen):
        done = [call for call, ok, _ in seen.results if ok]
        return next((call for call in goals[job_of(seen)] if call not in done), complete())

    return model


def held_at(gate):
    """Shell words that make a file, and wait until someone removes it."""
    return f"touch {gate}; while test -e {gate}; do sleep 0.02; done"
