"""The commands that only look. They work while another process runs the machine."""

import json
import sys
from argparse import Namespace

from l2mac_tui.cli.arguments import build_parser
from l2mac_tui.cli.options import Command, ExitStatus, given_settings, store_root
from l2mac_tui.config.settings import load_config
from l2mac_tui.journal.state.commits import Span
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.reports import account, narration, report
from l2mac_tui.session import stored
from l2mac_tui.session.stored import read_state
from l2mac_tui.text import brief_list, count, printable


def status(arguments: Namespace) -> None:
    state = read_state(store_root(arguments), arguments.run)
    if arguments.json:
        return print(json.dumps(report.status(state)))
    usage = f"{count(state.spending.total.requests, 'request')}, {narration.spending(state)}"
    lines = [
        f"{state.phase} on {state.start.branch} at {state.position.head[:7]}; {narration.model_label(state)}; {usage}"
    ]
    lines += [report.instruction_line(state, *numbered) for numbered in enumerate(state.registry.instructions, 1)]
    lines += [f"Cost: {report.cost_by_model(state)}"] if len(state.spending.by_model) > 1 else []
    lines += [state.position.halt.reason] if state.position.halt and state.phase == "halted" else []
    lines += (
        ["A rollback is under way, or was cut short. `resume` or `rollback` ends it."] if state.rolling_back else []
    )
    lines += account.concern_lines(state)
    return print(printable("\n".join(lines)))


def runs(arguments: Namespace) -> None:
    states = stored.states_of(store_root(arguments))
    if arguments.json:
        print(json.dumps([report.run_row(*item) for item in states.items()]))
    else:
        print("\n".join(report.run_line(*item) for item in states.items()) or "No run has been started here.")


def _span(state: State, number: int | None) -> Span | None:
    if number is None:
        return state.whole_span
    return state.in_lane(name := state.registry.numbered(number).id).history.span_of(name)


def log(arguments: Namespace) -> None:
    run = stored.locate_run(store_root(arguments), arguments.run)
    with stored.looking_at(run) as (state, store):
        past = state.history
        instruction = None if arguments.instruction is None else state.registry.numbered(arguments.instruction)
        numbers = {item.id: f"#{number}" for number, item in enumerate(state.registry.instructions, 1)}
        for record in past.commits_by.get(instruction.id, []) if instruction else past.commits:
            label = record.commit.label
            owner = numbers.get(label.instruction or "", "")
            remark = " (abandoned)" if record.abandoned else ""
            print(printable(f"{past.hash_now(record)[:10]} {label.origin:8} {owner:5} {label.subject}{remark}"))
        for name in [instruction.id] if instruction else numbers:
            for commit in (record.commit for record in state.unlanded(name)):
                label = commit.label
                print(printable(f"{commit.hash[:10]} {label.origin:8} {numbers[name]:5} {label.subject} (not landed)"))
        for kept in () if instruction else past.kept:
            print(printable(f"{kept.commit[:10]} {'kept':14} Off the branch: {kept.why} {brief_list(kept.blobs)}"))
        for _, path, digest in () if instruction else past.copies():
            print(printable(f"{digest[:10]} {'copy':14} Out of history: an earlier {path}"))
        if arguments.diff and (span := _span(state, arguments.instruction)):
            run.check_commits(state)
            print(printable(stored.patch_of(store, span, "-p").decode(errors="backslashreplace")), end="")


def diff(arguments: Namespace) -> None:
    run = stored.locate_run(store_root(arguments), arguments.run)
    with stored.looking_at(run) as (state, store):
        run.check_commits(state)
        span = _span(state, arguments.instruction)
        patch = stored.patch_of(store, span, "--stat" if arguments.stat else "-p") if span else b""
    if arguments.instruction is None and (remark := report.unlanded_work(state)):
        print(printable(remark), file=sys.stderr)
    if sys.stdout.isatty():
        print(printable(patch.decode(errors="backslashreplace")), end="")
    else:  # exact, for git apply
        sys.stdout.buffer.write(patch)


def print_report(arguments: Namespace) -> None:
    state = read_state(store_root(arguments), arguments.run)
    print(json.dumps(report.report(state)) if arguments.json else report.render(state, markdown=arguments.markdown))


def export(arguments: Namespace) -> None:
    from l2mac_tui.program.importers.program_files import save_program

    drafts = read_state(store_root(arguments), arguments.run).registry.drafts()
    save_program(drafts, arguments.file)
    print(printable(f"Saved {count(len(drafts), 'instruction')} in {arguments.file}."))


def doctor(arguments: Namespace) -> ExitStatus | None:
    from l2mac_tui.cli.doctor import examine

    broken = examine(
        store_root(arguments), lambda: load_config().settings(given_settings(arguments)), live=arguments.live
    )
    return (1, f"Needs mending: {', '.join(broken)}.") if broken else None


def completion(arguments: Namespace) -> None:
    import shtab

    print(shtab.complete(build_parser(), arguments.shell))


COMMANDS: dict[str, Command] = {
    "status": status,
    "runs": runs,
    "log": log,
    "diff": diff,
    "report": print_report,
    "export": export,
    "doctor": doctor,
    "completion": completion,
}
