"""The commands that change nothing in a run. They work while another process runs the machine."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from l2mac_tui.cli.arguments import build_parser
from l2mac_tui.cli.options import Command, ExitStatus, given_settings, store_root
from l2mac_tui.config.settings import Settings, load_config
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.program import task_file
from l2mac_tui.reports import account, changed_task, narration, report
from l2mac_tui.reports import status as run_status
from l2mac_tui.session import stored
from l2mac_tui.session.folder_list import unfinished_runs
from l2mac_tui.session.stored import read_state
from l2mac_tui.text import brief_list, count, one_line, printable


def status(arguments: Namespace) -> None:
    run = stored.locate_run(store_root(arguments), arguments.run)
    state = run.read().state
    if arguments.json:
        print(json.dumps(run_status.as_json(state, run.repository.root, run.owners_pid)))
    else:
        lines = [*_status_lines(state, run.owners_pid), *_lines_on_task(state, run.repository.root)]
        print(printable("\n".join(lines)))


def _lines_on_task(state: State, root: Path) -> list[str]:
    changes = task_file.changes_on_disk(state, root)
    if not changes:
        return []
    heading = f"{changed_task.heading(state, changes)} {changed_task.ADVICE}"
    return [heading, *(f"  {line}" for line in changed_task.lines(changes))]


def _status_lines(state: State, pid: int | None) -> list[str]:
    position = f"{state.phase} on {state.start.branch} at {state.position.head[:7]}"
    if pid:
        position += f", in process {pid}"
    requests = count(state.spending.total.requests, "request")
    lines = [f"{position}; {narration.model_label(state)}; {requests}, {narration.spending(state)}"]
    for number, instruction in enumerate(state.registry.instructions, 1):
        lines.append(report.instruction_line(state, number, instruction))
    if len(state.spending.by_model) > 1:
        lines.append(f"Cost: {report.cost_by_model(state)}")
    if state.position.halt and state.phase == "halted":
        heading = "The agent asks: " if state.position.is_asking else ""
        lines.append(heading + state.position.halt.reason)
    lines += filter(None, [narration.wait_at(state, time.time()), narration.death(state)])
    if state.rolling_back:
        lines.append("A rollback is under way, or was cut short. `resume` or `rollback` ends it.")
    if state.running and state.history.commits:
        lines.append(f"Last commit: {one_line(state.history.commits[-1].commit.label.subject)}")
    if state.done and not state.is_only_setup:
        lines.append(account.about_checks(state))
    lines += report.agents_remarks(state)
    lines += account.concern_lines(state)
    return lines


def runs(arguments: Namespace) -> None:
    if arguments.all:
        _print_unfinished_runs(as_json=arguments.json)
        return
    states = stored.states_of(store_root(arguments))
    if arguments.json:
        rows = [report.run_row(number, state) for number, state in states.items()]
        print(json.dumps(rows))
    elif states:
        lines = [report.run_line(number, state) for number, state in states.items()]
        print("\n".join(lines))
    else:
        print("No run has been started here.")


def _print_unfinished_runs(*, as_json: bool) -> None:
    found = unfinished_runs()
    if as_json:
        rows = [
            run_status.row_among_all(run.repository.root, run.number, run.owners_pid, state) for run, state in found
        ]
        print(json.dumps(rows))
        return
    for run, state in found:
        print(printable("\n".join(run_status.lines_among_all(run.repository.root, state))))
    if not found:
        print("No run of yours is unfinished.")


def log(arguments: Namespace) -> None:
    run = stored.locate_run(store_root(arguments), arguments.run)
    with stored.open_for_reading(run) as (read, store):
        state = read.state
        for line in _log_lines(state, arguments.instruction):
            print(printable(line))
        if not arguments.diff:
            return
        span = _span(state, arguments.instruction)
        if span:
            run.check_commits(state)
            _print_patch(stored.patch_of(store, span, "-p"))


def _log_lines(state: State, only_number: int | None) -> Iterator[str]:
    """Yield a line for each commit of one instruction or, with None, for everything that the run has saved."""
    history = state.history
    tags = {instruction.id: f"#{number}" for number, instruction in enumerate(state.registry.instructions, 1)}
    if only_number is None:
        instruction_ids = list(tags)
        records = history.commits
    else:
        only_id = state.registry.numbered(only_number).id
        instruction_ids = [only_id]
        records = history.commits_by.get(only_id, [])

    for record in records:
        label = record.commit.label
        tag = tags.get(label.instruction or "", "")
        line = _commit_line(history.hash_now(record), label.origin, tag, label.subject)
        if record.abandoned:
            line += " (abandoned)"
        yield line

    for instruction_id in instruction_ids:
        for record in state.unlanded(instruction_id):
            label = record.commit.label
            line = _commit_line(record.commit.hash, label.origin, tags[instruction_id], label.subject)
            yield f"{line} (not landed)"

    if only_number is None:
        for kept in history.kept:
            yield _commit_line(kept.commit, "kept", "", f"Off the branch: {kept.why} {brief_list(kept.blobs)}")
        for _, path, digest in history.copies():
            yield _commit_line(digest, "copy", "", f"Out of history: an earlier {path}")


def _commit_line(digest: str, origin: str, instruction_tag: str, subject: str) -> str:
    return f"{digest[:10]} {origin:8} {instruction_tag:5} {subject}"


def diff(arguments: Namespace) -> None:
    run = stored.locate_run(store_root(arguments), arguments.run)
    git_option = "--stat" if arguments.stat else "-p"
    patch = b""
    with stored.open_for_reading(run) as (read, store):
        state = read.state
        run.check_commits(state)
        span = _span(state, arguments.instruction)
        if span:
            patch = stored.patch_of(store, span, git_option)

    if arguments.instruction is None:
        remark = report.unlanded_work(state)
        if remark:
            print(printable(remark), file=sys.stderr)
    if sys.stdout.isatty():
        _print_patch(patch)
    else:  # `git apply` needs the exact bytes
        sys.stdout.buffer.write(patch)


def _span(state: State, number: int | None) -> Span | None:
    """Return the commits of the instruction with that number or, with None, of the whole run."""
    if number is None:
        return state.whole_span
    instruction_id = state.registry.numbered(number).id
    return state.in_lane(instruction_id).history.span_of(instruction_id)


def _print_patch(patch: bytes) -> None:
    print(printable(patch.decode(errors="backslashreplace")), end="")


def trace(arguments: Namespace) -> None:
    from l2mac_tui.session.blame import Blame
    from l2mac_tui.session.tracing import traced

    run = stored.locate_run(store_root(arguments), arguments.run)
    with stored.open_for_reading(run) as (read, store):
        run.check_commits(read.state)
        print(printable(traced(store, Blame(read), read.state, arguments.subject)))


def print_report(arguments: Namespace) -> None:
    if arguments.html:
        from l2mac_tui.session.html_report import save_html_report  # its templates are slow to load

        save_html_report(stored.locate_run(store_root(arguments), arguments.run), arguments.html)
        print(printable(f"Saved the report in {arguments.html}."))
        return
    state = read_state(store_root(arguments), arguments.run)
    if arguments.json:
        print(json.dumps(report.report(state)))
    else:
        print(report.render(state, markdown=arguments.markdown))


def export(arguments: Namespace) -> None:
    from l2mac_tui.session.transfer.exporting import export

    print(printable("\n".join(export(store_root(arguments), arguments.run, arguments.file))))


def doctor(arguments: Namespace) -> ExitStatus | None:
    from l2mac_tui.cli.doctor import examine

    def load_settings() -> Settings:  # the doctor calls this, so that it can report bad settings and go on
        return load_config().settings(given_settings(arguments))

    broken = examine(store_root(arguments), load_settings, live=arguments.live)
    if broken:
        return 1, f"Needs fixing: {', '.join(broken)}."
    return None


def completion(arguments: Namespace) -> None:
    import shtab

    print(shtab.complete(build_parser(), arguments.shell))


COMMANDS: dict[str, Command] = {
    "status": status,
    "runs": runs,
    "log": log,
    "diff": diff,
    "trace": trace,
    "report": print_report,
    "export": export,
    "doctor": doctor,
    "completion": completion,
}
