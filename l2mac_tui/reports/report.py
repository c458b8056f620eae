"""Reports on a run: the JSON, the lines and the tables that `status`, `report` and the screen show."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Usage
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.run_state import REVIEWING, SETTING_UP, State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.reports import account, json_parts, models, requirement_status
from l2mac_tui.reports.concerns import concerns_of
from l2mac_tui.reports.tables import LONGEST_CELL, cell, escape_markdown, markdown_table, text_table
from l2mac_tui.text import brief_list, count, one_line

_Table = list[tuple[object, ...]]  # the first row is the header
_LONGEST_ACCOUNT_LINE = 4000
_MARKS_IN_WORDS = {
    "unchanged": "changed nothing",
    "unchecked": "no check covered it",
    "accepted": "accepted by the user",
    "untested": "added no test for the fault",
}


def report(state: State) -> Json:
    """Return what `report --json` prints."""
    rows = requirement_status.statuses(state)
    instructions = [json_parts.instruction_report(state, item) for item in state.registry.instructions]
    requirements = []
    task = None
    if state.requirements:
        requirements = [json_parts.requirement(state, row) for row in rows]
    elif rows:
        task = json_parts.review(rows[0])
    return {
        "state": state.phase,
        "model": state.run_model.label,
        "concerns": concern_rows(state),
        "requirements": requirements,
        "task": task,
        "faults": [json_parts.fault(state, finding) for finding in state.review.findings],
        "instructions": instructions,
        "changed_since_checks": sorted(state.position.changed_since_checks),
        "flaky": sorted(state.tests.flaky),
        "metrics": json_parts.metrics(state, rows, instructions),
        "usage": json_parts.usage(state.spending.total),
        "usage_by_model": json_parts.usage_by_model(state),
        "models": json_parts.model_shares(state),
        "recipe": state.unsaved_recipe.text if state.unsaved_recipe else None,
        "setup_usage": json_parts.usage_of_job(state, SETTING_UP),
        "review_usage": json_parts.usage_of_job(state, REVIEWING),
    }


def concern_rows(state: State) -> list[Json]:
    return [concern._asdict() for concern in concerns_of(state)]


def run_row(number: int, state: State | None) -> Json:
    """Return a run's entry in the list of runs."""
    if state is None:
        return {"number": number, "state": "unreadable", "task": "", "branch": ""}
    return {"number": number, "state": state.phase, "task": state.task, "branch": state.start.branch}


def run_line(number: int, state: State | None) -> str:
    row = run_row(number, state)
    branch = one_line(row["branch"], 40)
    task = one_line(row["task"], 70)
    return f"{number:>4} {row['state']:8} {branch:20} {task}".rstrip()


def waits_for(state: State, item: Instruction) -> str:
    """Say which instructions this one waits for, in words to follow its title."""
    positions = state.registry.positions_of(item)
    if positions is None:
        return ""
    if not positions:
        return " (independent)"
    numbers = ", ".join(str(position) for position in positions)
    return f" (after {numbers})"


def where_halted(state: State) -> str:
    """Name the instruction whose lane halted the run, if a lane did."""
    lane = state.halted_lane
    if not lane:
        return ""
    return f" at #{state.registry.number_of(lane.id)}"


def instruction_line(state: State, number: int, item: Instruction) -> str:
    line = f"{number:>4} {item.status:8} {item.title}{waits_for(state, item)}"
    lane = state.lanes.get(item.id)
    if not lane:
        return line
    if lane.commits:
        line += f" [{count(len(lane.commits), 'commit')} not landed]"
    if lane.conflicts:
        line += f" [conflict in {brief_list(lane.conflicts, 3)}]"
    halt = lane.position.halt
    if halt:
        verb = "asks" if halt.kind == "question" else "halted"
        line += f" [{verb}: {one_line(halt.reason, 300)}]"
    return line


def unlanded_work(state: State) -> str:
    """Return a warning for output that shows only the branch, while lanes hold more work."""
    titles = [state.registry.by_id[lane.id].title for lane in state.live_lanes if lane.commits]
    if not titles:
        return ""
    return f"It lacks the work that has not landed: {brief_list(titles, 3)}."


def unsent_comments(state: State) -> list[str]:
    """Return a warning, if the user has commented on the changes and no agent has been given that."""
    comments = state.reading.comments.values()
    if not comments:
        return []
    paths = brief_list(dict.fromkeys(comment.path for comment in comments), 3)
    return [f"No agent has been sent your {count(len(comments), 'comment')} on {paths}. The screen can send comments."]


def standing_notes(state: State) -> list[str]:
    lines = []
    for number, note in enumerate(state.notes_for("builder").values(), 1):
        text = note.text
        if note.question:
            text = f"{note.question} {text}"
        lines.append(f"{number:>4} {one_line(text, LONGEST_CELL)}")
    return lines


def remarks(completion: ev.Completed | None) -> str:
    """Say what was unusual about the way in which an instruction was completed."""
    if completion is None:
        return ""
    notes = [_MARKS_IN_WORDS[mark] for mark in completion.marks]
    if completion.removed_tests:
        reason = completion.removed_tests_reason or "you removed it, or its requirement"
        notes.append(f"removed {count(len(completion.removed_tests), 'test')}: {reason}")
    loosened = [change for change in completion.loosened if change.kind != "untried"]
    if loosened:
        names = [change.name for change in loosened]
        notes.append(f"loosened {brief_list(names)}: {loosened[0].reason}")
    untried = [change.name for change in completion.loosened if change.kind == "untried"]
    if untried:
        notes.append(f"changed {brief_list(untried)}, which would not run in a copy")
    if completion.given_up:
        paths = brief_list(completion.given_up)
        notes.append(f"left out its conflicting changes to {paths}: {completion.given_up_reason}")
    if completion.remark:
        notes.append(f"says: {one_line(completion.remark, LONGEST_CELL).rstrip('.')}")
    return "; ".join(notes)


def agents_remarks(state: State) -> list[str]:
    """Return what the builders want the user to know, each after its instruction's number."""
    return [
        f"#{number} says: {one_line(item.completion.remark, LONGEST_CELL)}"
        for number, item in enumerate(state.registry.instructions, 1)
        if item.completion and item.completion.remark
    ]


def money(usage: Usage) -> str:
    if not usage.unpriced:
        return f"${usage.cost:.2f}"
    if usage.cost:
        return f"${usage.cost:.2f}, and some of unknown price"
    return "price unknown"


def cost_by_model(state: State, *, unless_one: bool = False) -> str:
    """Return the total cost and each model's share. With `unless_one`, a run's only model is not named."""
    total = money(state.spending.total)
    by_model = state.spending.by_model
    if len(by_model) > 1:
        shares = "; ".join(f"{model}: {money(usage)}" for model, usage in by_model.items())
        return f"{total} ({shares})"
    if unless_one:
        return total
    only_model = next(iter(by_model), state.run_model.label)
    return f"{total} on {only_model}"


def work_by_model(state: State, job: str) -> dict[str, str]:
    """Say what each model did for this job, if the run has had more than one."""
    if not models.has_several(state):
        return {}
    lines = {}
    for share in models.shares_of(state, job):
        work = [count(share.usage.requests, "request"), count(share.writes, "write"), money(share.usage)]
        line = f"{', '.join(work)}."
        if share.fell_back:
            line += f" It {models.why_left(share.fell_back)}"
        lines[share.model] = line
    return lines


def headline(state: State, data: Json) -> list[tuple[str, str]]:
    """Return the run's main figures, each with its label. `data` is what `report` returned."""
    metrics = data["metrics"]
    figures = _requirement_figures(metrics) + _review_figures(state, metrics)

    figures.append(("Tests passing", cell(metrics["tests_passing"])))
    removed = sum(len(instruction["removed_tests"]) for instruction in data["instructions"])
    if removed:
        figures.append(("Tests removed", cell(removed)))
    if data["flaky"]:
        figures.append(("Flaky", brief_list(data["flaky"], 3)))
    tried = sum(instruction["mutants_tried"] for instruction in data["instructions"])
    if tried:
        survived = sum(len(instruction["surviving_mutants"]) for instruction in data["instructions"])
        figures.append(("Mutants that no test noticed", _share(survived, tried)))
    figures.append(("Lint errors", cell(metrics["lint_errors"])))
    if data["changed_since_checks"]:
        figures.append(("Changed since these were checked", brief_list(data["changed_since_checks"], 3)))

    measure = state.start.domain.measure
    usage = state.spending.total
    figures += [
        (f"{measure.title()} added, net", cell(metrics[measure])),
        ("Requests", f"{usage.requests:,} ({count(metrics['restarts'], 'restart')})"),
        ("Requests that do more than look", _share(metrics["replies_that_do_more_than_look"], metrics["replies"])),
        ("Tokens", f"{usage.prompt:,} in, {usage.cache_share:.0%} from the cache; {usage.output:,} out"),
        ("Estimated cost", cost_by_model(state)),
    ]
    if state.fallbacks:
        names = models.job_names(state)
        jobs = dict.fromkeys(names[each.job] for each in state.fallbacks if each.job in names)
        figures.append(("Taken over by a fallback", brief_list(jobs, 3)))
    return figures


def _share(part: int, whole: int) -> str:
    if not whole:
        return "n/a"
    return f"{part:,} of {whole:,}, {part / whole:.0%}"


def _requirement_figures(metrics: Json) -> list[tuple[str, str]]:
    shown = metrics["requirements_shown"]
    if shown is None:
        return [("Requirements with passing tests", "n/a")]
    return [
        ("Requirements with passing tests", f"{shown} of {metrics['requirements']} (agent-linked)"),
        ("Proven: a test failed before", f"{metrics['requirements_proven']} of {shown}"),
    ]


def _review_figures(state: State, metrics: Json) -> list[tuple[str, str]]:
    review_usage = state.spending.by_job.get(REVIEWING)
    if not review_usage:
        return [("Seen working by the reviewer", "not reviewed")]
    seen = metrics["requirements_working"]
    total = metrics["requirements"]
    working = "n/a"
    if seen is not None:
        source = "scripted" if state.start.demo else "a model's judgement"
        working = f"{seen} of {total}, {seen / total:.0%} ({source})"
    review_tokens = review_usage.prompt + review_usage.output
    all_tokens = state.spending.total.prompt + state.spending.total.output
    share = review_tokens / max(all_tokens, 1)
    return [("Seen working by the reviewer", working), ("The review's share of tokens", f"{share:.0%}")]


def render(state: State, *, markdown: bool) -> str:
    """Return what `report` prints: each table that has rows, and then the account of the run."""
    data = report(state)
    requirements = requirement_status.statuses(state)
    tables: dict[str, _Table] = {
        f"Run ({state.phase})": [("Measure", "Value"), *headline(state, data)],
        "Requirements": _requirements_table(requirements, in_full=markdown),
        "Review": _review_table(requirements),
        "Faults": _faults_table(state),
        "Instructions": _instructions_table(state, data),
        "Models": _models_table(state),
        "Changed tests and checks": _changed_tests_table(state),
        "Surviving mutants": _mutants_table(state),
    }
    draw = markdown_table if markdown else text_table
    parts = []
    for title, table in tables.items():
        if len(table) > 1:
            rows = [list(map(cell, row)) for row in table]
            parts.append(draw(title, rows))

    lines = [one_line(line, _LONGEST_ACCOUNT_LINE) for line in account.lines(state)]
    if markdown:
        parts += [escape_markdown(line) for line in lines]
    else:
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def _requirements_table(rows: list[requirement_status.RequirementStatus], *, in_full: bool) -> _Table:
    """A terminal has room for only one test of each requirement. `trace` lists them all."""
    table: _Table = [("Id", "Requirement", "Evidence", "Tests")]
    for row in rows:
        evidence = row.proof_in_words
        if not row.is_claimed:
            evidence = f"{row.claim_in_words}; {evidence}"
        tests = ", ".join(row.tests) if in_full else brief_list(row.tests, 1)
        table.append((row.id, row.text, evidence, tests))
    return table


def _review_table(rows: list[requirement_status.RequirementStatus]) -> _Table:
    table: _Table = [("Id", "Verdict", "What the reviewer saw")]
    for row in rows:
        if row.judgement:
            table.append((row.id, row.verdict_in_words, row.judgement.evidence))
    return table


def _faults_table(state: State) -> _Table:
    table: _Table = [("Fault", "Status", "Steps")]
    for finding, status_in_words in requirement_status.fault_lines(state):
        table.append((finding.fault.title, status_in_words, finding.fault.text))
    return table


def _instructions_table(state: State, data: Json) -> _Table:
    measure = state.start.domain.measure
    table: _Table = [("#", "Status", "Title", measure.title(), "Lint errors", "Tests passing", "Cost", "Remarks")]
    for number, row in enumerate(data["instructions"], 1):
        item = state.registry.by_id[row["id"]]
        figures = (row[measure], row["lint_errors"], row["tests_passing"])
        cost = money(state.spending.by_job.get(item.id, Usage()))
        table.append((number, item.status, item.title, *figures, cost, remarks(item.completion)))
    # With these, the costs add up to the run's.
    for job, name in models.job_names(state).items():
        if job in state.spending.by_job and job not in state.registry.by_id:
            table.append(("", "", name, "", "", "", money(state.spending.by_job[job]), ""))
    return table


def _models_table(state: State) -> _Table:
    table: _Table = [("Job", "Model", "Requests", "Writes", "Cost", "Left because it")]
    if not models.has_several(state):
        return table
    for job, name in models.job_names(state).items():
        for share in models.shares_of(state, job):
            why = models.why_left(share.fell_back) if share.fell_back else ""
            table.append((name, share.model, share.usage.requests, share.writes, money(share.usage), why))
    return table


def _changed_tests_table(state: State) -> _Table:
    table: _Table = [("#", "Change", "Test or check")]
    for number, item in enumerate(state.registry.instructions, 1):
        completion = item.completion
        if not completion:
            continue
        table += [(number, "removed", test) for test in completion.removed_tests]
        table += [(number, "updated", test) for test in completion.updated_tests]
        for change in completion.loosened:
            if change.kind == "untried":
                table.append((number, "not tried", change.name))
            else:
                table.append((number, "loosened", change.name))
        table += [(number, "restored", name) for name in completion.restored]
    return table


def _mutants_table(state: State) -> _Table:
    table: _Table = [("#", "Place", "Line", "Changed to")]
    for number, item in enumerate(state.registry.instructions, 1):
        for mutant in item.completion.surviving_mutants if item.completion else ():
            table.append((number, f"{mutant.path}:{mutant.line}", mutant.before, mutant.after))
    return table
