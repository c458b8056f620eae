"""Builds the parts of the JSON that `status` and `report` print."""

import time
from collections import Counter
from dataclasses import asdict
from datetime import datetime

from l2mac_tui.evaluator.choice import evaluator_of
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Change, Usage
from l2mac_tui.journal.state.instructions import Instruction
from l2mac_tui.journal.state.review import Finding
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.reports import models, requests, requirement_status
from l2mac_tui.reports.requirement_status import RequirementStatus


def usage(spent: Usage) -> Json:
    return {
        "requests": spent.requests,
        "input_tokens": spent.prompt,
        "output_tokens": spent.output,
        "cache_read_tokens": spent.cache_read,
        "cost_usd": None if spent.unpriced > 0 else round(spent.cost, 6),
    }


def usage_of_job(state: State, job: str) -> Json:
    return usage(state.spending.by_job.get(job, Usage()))


def usage_by_model(state: State) -> Json:
    return {model: usage(spent) for model, spent in state.spending.by_model.items()}


def model_shares(state: State) -> list[Json]:
    rows = []
    for job in models.job_names(state):
        for share in models.shares_of(state, job):
            left = share.fell_back
            fell_back = {"to": left.successor, "cause": left.cause, "detail": left.detail} if left else None
            row = {"job": job, "model": share.model, "writes": share.writes, "fell_back": fell_back}
            rows.append(row | {"usage": usage(share.usage)})
    return rows


def halt(halted: ev.Halted | None) -> Json | None:
    if not halted:
        return None
    return {"kind": halted.kind, "reason": halted.reason}


def halt_of_run(state: State) -> Json | None:
    if state.phase != "halted":
        return None
    return halt(state.position.halt)


def waiting(state: State) -> Json | None:
    retry = state.wait_at(time.time())
    if not retry:
        return None
    until = datetime.fromtimestamp(retry.until).astimezone()
    return {"reason": retry.reason, "until": until.isoformat(timespec="seconds")}


def instruction_status(state: State, item: Instruction) -> Json:
    """Return an instruction as `status` lists it."""
    lane = state.lanes.get(item.id)
    return {
        "id": item.id,
        "title": item.title,
        "text": item.text,
        "status": item.status,
        "model": item.model,
        "after": state.registry.positions_of(item),
        "unlanded_commits": len(state.unlanded(item.id)),
        "halt": halt(lane.position.halt) if lane else None,
    }


def instruction_report(state: State, item: Instruction) -> Json:
    """Return an instruction as `report` lists it."""
    agents = state.agents.get(item.id, [])
    completion = item.completion or ev.Completed(item.id, summary="")  # an empty one has every list empty
    changes: list[Change] = []
    for record in state.history.commits_of(item.id):
        changes += record.commit.changes
    copies = evaluator_of(state.start.domain).assembled  # these files would count every word twice
    own_changes = [change for change in changes if change.path not in copies]
    return {
        "id": item.id,
        "title": item.title,
        "status": item.status,
        "marks": list(completion.marks),
        "remark": completion.remark,
        "removed_tests": list(completion.removed_tests),
        "updated_tests": list(completion.updated_tests),
        "mutants_tried": completion.mutants_tried,
        "surviving_mutants": [asdict(mutant) for mutant in completion.surviving_mutants],
        "given_up": list(completion.given_up),
        "removed_tests_reason": completion.removed_tests_reason,
        "restarts": sum(agent.started.reason != "new" for agent in agents),
        "lines": sum(change.lines for change in own_changes),
        "words": sum(change.words for change in own_changes),
        "lint_errors": _lint_errors(item.checked),
        "tests_passing": item.tests_passing,
        "reads": _reads(state, item),
        "writes": dict(Counter(change.path for change in changes)),
        "usage": usage_of_job(state, item.id),
    }


def _lint_errors(checked: ev.Checked | None) -> int | None:
    if not checked:
        return None
    return checked.lint_errors


def _reads(state: State, item: Instruction) -> dict[str, int]:
    """Return how often the instruction's agents read each file."""
    paths: list[str] = []
    for agent in state.agents.get(item.id, []):
        for message in agent.messages:
            if isinstance(message, ev.CallEnded) and message.call.kind == "read":
                paths.extend(message.seen)
    return dict(Counter(paths))


def review(row: RequirementStatus) -> Json:
    verdict = None
    if row.judgement:
        verdict = {"verdict": row.judgement.verdict, "evidence": row.judgement.evidence}
    return {"review": verdict, "review_stale": row.is_stale}


def requirement(state: State, row: RequirementStatus) -> Json:
    return {
        "id": row.id,
        "text": row.text,
        "status": row.status,
        "instructions": [item.id for item in state.registry.instructions if row.id in item.covers],
        "tests": list(row.tests),
        "claimed": row.is_claimed,
        "proof": row.proof,
        **review(row),
    }


def fault(state: State, finding: Finding) -> Json:
    return {
        "title": finding.fault.title,
        "text": finding.fault.text,
        "requirements": list(finding.fault.covers),
        "status": requirement_status.fault_status(state, finding),
    }


def metrics(state: State, rows: list[RequirementStatus], instructions: list[Json]) -> Json:
    """Return the run's totals. What was not measured is None. `instructions` come from `instruction_report`."""
    totals: Json = {
        "requirements": 0,
        "requirements_shown": None,
        "requirements_proven": None,
        "requirements_working": None,
        "tests_passing": None,
        "lint_errors": _lint_errors(state.position.checked),
    }
    if state.requirements:
        totals["requirements"] = len(rows)
        totals["requirements_working"] = requirement_status.working(rows)
    if state.tests.per_test_results:
        totals["requirements_shown"] = sum(row.status == "shown" for row in rows)
        totals["requirements_proven"] = requirement_status.proven(rows)
        totals["tests_passing"] = len(state.passing)
    for key in ("lines", "words", "restarts"):
        totals[key] = sum(instruction[key] for instruction in instructions)
    replies = requests.replies_of(state)
    totals["replies"] = len(replies)
    totals["replies_that_do_more_than_look"] = sum(map(requests.does_more_than_look, replies))
    return totals
