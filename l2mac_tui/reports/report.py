"""What a run has to show for itself. The dictionaries here are the JSON that `status` and `report` print."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.review import Finding
from l2mac_tui.journal.state.run_state import REVIEWING, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.reports import account, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.text import brief_list, count, one_line

_LONGEST_CELL = 2000
_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\|<>[]*_`&"})
MARKS = {
    "unchanged": "changed nothing",
    "unchecked": "no check covered it",
    "accepted": "accepted by the user",
    "untested": "added no test for the fault",
}


def usage_of(usage: Usage) -> Json:
    return {
        "requests": usage.requests,
        "input_tokens": usage.prompt,
        "output_tokens": usage.output,
        "cache_read_tokens": usage.cache_read,
        "cost_usd": None if usage.unpriced else round(usage.cost, 6),
    }


def _halt_fields(halt: ev.Halted | None) -> Json | None:
    return {"kind": halt.kind, "reason": halt.reason} if halt else None


def status(state: State) -> Json:
    return {
        "state": state.phase,
        "head": state.position.head,
        "branch": state.start.branch,
        "model": state.run_model.label,
        "halt": _halt_fields(state.position.halt if state.phase == "halted" else None),
        "instructions": [
            {"id": i.id, "title": i.title, "text": i.text, "status": i.status, "model": i.model}
            | {"after": state.registry.positions_of(i), "unlanded_commits": len(state.unlanded(i.id))}
            | {"halt": _halt_fields(state.lanes[i.id].position.halt if i.id in state.lanes else None)}
            for i in state.registry.instructions
        ],
        "usage": usage_of(state.spending.total),
        "usage_by_model": {model: usage_of(usage) for model, usage in state.spending.by_model.items()},
    }


def waits(state: State, item: Instruction) -> str:
    """To follow its title."""
    positions = state.registry.positions_of(item)
    return "" if positions is None else f" (after {', '.join(map(str, positions))})" if positions else " (independent)"


def where_halted(state: State) -> str:
    """For a halt that came from a lane."""
    return f" at #{state.registry.number_of(lane.id)}" if (lane := state.halted_lane) else ""


def instruction_line(state: State, number: int, item: Instruction) -> str:
    remarks = []
    if lane := state.lanes.get(item.id):
        remarks += [f"{count(len(lane.commits), 'commit')} not landed"] if lane.commits else []
        remarks += [f"conflict in {brief_list(lane.conflicts, 3)}"] if lane.conflicts else []
        if halt := lane.position.halt:
            remarks.append(f"{'asks' if halt.kind == 'question' else 'halted'}: {one_line(halt.reason, 300)}")
    return f"{number:>4} {item.status:8} {item.title}{waits(state, item)}" + "".join(f" [{r}]" for r in remarks)


def unlanded_work(state: State) -> str:
    """For what shows only the branch."""
    begun = [state.registry.by_id[lane.id].title for lane in state.live_lanes if lane.commits]
    return f"It lacks the work that has not landed: {brief_list(begun, 3)}." if begun else ""


def run_row(number: int, state: State | None) -> Json:
    """For the list of runs."""
    if state is None:
        return {"number": number, "state": "unreadable", "task": "", "branch": ""}
    return {"number": number, "state": state.phase, "task": state.task, "branch": state.start.branch}


def run_line(number: int, state: State | None) -> str:
    row = run_row(number, state)
    return f"{number:>4} {row['state']:8} {one_line(row['branch'], 40):20} {one_line(row['task'], 70)}".rstrip()


def standing_notes(state: State) -> list[str]:
    notes = (
        f"{note.question} {note.text}" if note.question else note.text for note in state.notes_for("builder").values()
    )
    return [f"{number:>4} {one_line(note, _LONGEST_CELL)}" for number, note in enumerate(notes, 1)]


def _review_fields(row: requirement_status.RequirementStatus) -> Json:
    verdict = row.judgement and {"verdict": row.judgement.verdict, "evidence": row.judgement.evidence}
    return {"review": verdict, "review_stale": row.is_stale}


def _requirement_row(state: State, row: requirement_status.RequirementStatus) -> Json:
    return {
        "id": row.id,
        "text": row.text,
        "status": row.status,
        "instructions": [item.id for item in state.registry.instructions if row.id in item.covers],
        "tests": list(row.tests),
        "claimed": row.is_claimed,
        "proof": row.proof,
        **_review_fields(row),
    }


def _fault_row(state: State, finding: Finding) -> Json:
    fault = finding.fault
    fate = requirement_status.fate_of(state, finding)
    return {"title": fault.title, "text": fault.text, "requirements": list(fault.covers), "status": fate}


def _instruction_row(state: State, item: Instruction) -> Json:
    agents = state.agents.get(item.id, [])
    completion = item.completion
    changes = [change for record in state.history.commits_of(item.id) for change in record.commit.changes]
    results = (m for agent in agents for m in agent.messages if isinstance(m, ev.CallEnded) and m.call.kind == "read")
    copies = evaluator_of(state.start.domain).assembled  # they would count every word twice
    own = [change for change in changes if change.path not in copies]
    return {
        "id": item.id,
        "title": item.title,
        "status": item.status,
        "marks": list(completion.marks) if completion else [],
        "removed_tests": list(completion.removed_tests) if completion else [],
        "updated_tests": list(completion.updated_tests) if completion else [],
        "given_up": list(completion.given_up) if completion else [],
        "removed_tests_reason": completion.removed_tests_reason if completion else "",
        "restarts": sum(agent.started.reason != "new" for agent in agents),
        "lines": sum(change.lines for change in own),
        "words": sum(change.words for change in own),
        "lint_errors": item.checked.lint_errors if item.checked else None,
        "tests_passing": item.tests_passing,
        "reads": dict(Counter(path for result in results for path in result.seen)),
        "writes": dict(Counter(change.path for change in changes)),
        "usage": usage_of(state.spending.by_job.get(item.id, Usage())),
    }


def concern_rows(state: State) -> list[Json]:
    return [concern._asdict() for concern in concerns_of(state)]


def report(state: State) -> Json:
    subjects = requirement_status.statuses(state)
    rows = [_instruction_row(state, item) for item in state.registry.instructions]
    needs = [_requirement_row(state, row) for row in subjects] if state.requirements else []
    tested = state.tests.per_test_results
    return {
        "state": state.phase,
        "model": state.run_model.label,
        "concerns": concern_rows(state),
        "requirements": needs,
        "task": _review_fields(subjects[0]) if subjects and not needs else None,
        "faults": [_fault_row(state, finding) for finding in state.review.findings],
        "instructions": rows,
        "changed_since_checks": sorted(state.position.changed_since_checks),
        "flaky": sorted(state.tests.flaky),
        "metrics": {
            "requirements": len(needs),
            "requirements_shown": sum(row["status"] == "shown" for row in needs) if tested else None,
            "requirements_proven": requirement_status.proven(subjects) if tested else None,
            "requirements_working": requirement_status.working(subjects) if needs else None,
            "tests_passing": len(state.passing) if tested else None,
            "lint_errors": state.position.checked.lint_errors if state.position.checked else None,
            **{key: sum(row[key] for row in rows) for key in ("lines", "words", "restarts")},
        },
        "usage": usage_of(state.spending.total),
        "usage_by_model": {model: usage_of(usage) for model, usage in state.spending.by_model.items()},
        "review_usage": usage_of(state.spending.by_job.get(REVIEWING, Usage())),
    }


def removed_tests(state: State) -> list[str]:
    completions = (item.completion for item in state.registry.instructions if item.completion)
    return [test for completion in completions for test in completion.removed_tests]


def money(usage: Usage) -> str:
    if usage.unpriced:
        return f"${usage.cost:.2f}, and some of unknown price" if usage.cost else "price unknown"
    return f"${usage.cost:.2f}"


def cost_by_model(state: State, *, unless_one: bool = False) -> str:
    total = money(state.spending.total)
    by_model = state.spending.by_model
    if len(by_model) > 1:
        return f"{total} ({'; '.join(f'{model}: {money(usage)}' for model, usage in by_model.items())})"
    return total if unless_one else f"{total} on {next(iter(by_model), state.run_model.label)}"


def _review_figures(state: State, metrics: Json) -> list[tuple[str, str]]:
    seen = metrics["requirements_working"]
    total = metrics["requirements"]
    whole = state.spending.total
    if not (usage := state.spending.by_job.get(REVIEWING)):
        return [("Seen working by the reviewer", "not reviewed")]
    whose = "scripted" if state.start.demo else "a model's judgement"
    share = (usage.prompt + usage.output) / max(whole.prompt + whole.output, 1)
    working = "n/a" if seen is None else f"{seen} of {total}, {seen / total:.0%} ({whose})"
    return [("Seen working by the reviewer", working), ("The review's share of tokens", f"{share:.0%}")]


def headline(state: State, data: Json) -> list[tuple[str, str]]:
    metrics = data["metrics"]
    usage = state.spending.total
    measure = state.start.domain.measure
    shown = metrics["requirements_shown"]
    stale = data["changed_since_checks"]
    return [
        (
            "Requirements with passing tests",
            "n/a" if shown is None else f"{shown} of {metrics['requirements']} (agent-linked)",
        ),
        *([] if shown is None else [("Proven: a test failed before", f"{metrics['requirements_proven']} of {shown}")]),
        *_review_figures(state, metrics),
        ("Tests passing", _cell(metrics["tests_passing"])),
        *([("Tests removed", _cell(len(removed)))] if (removed := removed_tests(state)) else []),
        *([("Flaky", brief_list(data["flaky"], 3))] if data["flaky"] else []),
        ("Lint errors", _cell(metrics["lint_errors"])),
        *([("Changed since these were checked", brief_list(stale, 3))] if stale else []),
        (f"{measure.title()} added", _cell(metrics[measure])),
        ("Requests", f"{usage.requests:,} ({count(metrics['restarts'], 'restart')})"),
        ("Tokens", f"{usage.prompt:,} in, {usage.cache_share:.0%} from the cache; {usage.output:,} out"),
        ("Estimated cost", cost_by_model(state)),
    ]


def _cell(value: Any) -> str:
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else one_line(str(value), _LONGEST_CELL)


def remarks(completion: ev.Completed | None) -> str:
    if completion is None:
        return ""
    notes = [MARKS[mark] for mark in completion.marks]
    if removed := completion.removed_tests:
        reason = completion.removed_tests_reason or "you removed it, or its requirement"
        notes.append(f"removed {count(len(removed), 'test')}: {reason}")
    if loosened := [each for each in completion.loosened if each.kind != "untried"]:
        notes.append(f"loosened {brief_list([each.name for each in loosened])}: {loosened[0].reason}")
    if untried := [each.name for each in completion.loosened if each.kind == "untried"]:
        notes.append(f"changed {brief_list(untried)}, which would not run in a copy")
    if completion.given_up:
        notes.append(
            f"left out its conflicting changes to {brief_list(completion.given_up)}: {completion.given_up_reason}"
        )
    return "; ".join(notes)


def render(state: State, *, markdown: bool) -> str:
    data = report(state)
    measure = state.start.domain.measure
    subjects = requirement_status.statuses(state)
    tables: dict[str, list[tuple[Any, ...]]] = {
        f"Run ({state.phase})": [("Measure", "Value"), *headline(state, data)],
        "Requirements": [
            ("Id", "Status", "Requirement", "Claim", "Proof", "Tests"),
            *((r.id, r.status, r.text, r.claim_in_words, r.proof_in_words, ", ".join(r.tests)) for r in subjects),
        ],
        "Review": [
            ("Id", "Verdict", "What the reviewer saw"),
            *((row.id, row.verdict_in_words, row.judgement.evidence) for row in subjects if row.judgement),
        ],
        "Faults": [
            ("Fault", "Status", "Steps"),
            *(
                (finding.fault.title, fate, finding.fault.text)
                for finding, fate in requirement_status.fault_lines(state)
            ),
        ],
        "Instructions": [
            ("#", "Status", "Title", measure.title(), "Lint errors", "Tests passing", "Cost", "Remarks"),
            *(
                (n, r["status"], r["title"], r[measure], r["lint_errors"], r["tests_passing"], money(usage), notes)
                for n, r in enumerate(data["instructions"], 1)
                for usage, notes in [
                    (state.spending.by_job.get(r["id"], Usage()), remarks(state.registry.by_id[r["id"]].completion))
                ]
            ),
        ],
    }
    tables["Changed tests and checks"] = [("#", "Change", "Test or check"), *_changed_tests(state)]
    draw = _markdown_table if markdown else _text_table
    parts = [draw(title, [list(map(_cell, row)) for row in rows]) for title, rows in tables.items() if len(rows) > 1]
    lines = [one_line(line, 4000) for line in account.lines(state)]
    if markdown:
        return "\n\n".join([*parts, *map(escaped, lines)])
    return "\n\n".join([*parts, "\n".join(lines)])


def _changed_tests(state: State) -> Iterator[tuple[int, str, str]]:
    for number, item in enumerate(state.registry.instructions, 1):
        if completion := item.completion:
            yield from ((number, "removed", test) for test in completion.removed_tests)
            yield from ((number, "updated", test) for test in completion.updated_tests)
            for each in completion.loosened:
                yield number, "not tried" if each.kind == "untried" else "loosened", each.name
            yield from ((number, "restored", name) for name in completion.restored)


def escaped(text: str) -> str:
    """For Markdown."""
    return text.translate(_ESCAPES)


def _markdown_table(title: str, rows: list[list[str]]) -> str:
    lines = ["| " + " | ".join(map(escaped, row)) + " |" for row in rows]
    return "\n".join([f"## {title}", "", lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def _text_table(title: str, rows: list[list[str]]) -> str:
    widths = [min(max(map(len, column)), 60) for column in zip(*rows, strict=True)]
    lines = ("  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) for row in rows)
    return "\n".join([title, *(line.rstrip() for line in lines)])
