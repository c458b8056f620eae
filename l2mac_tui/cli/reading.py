"""The commands that only look. They work while another process runs the machine."""

import json
from argparse import Namespace

from l2mac_tui.cli.arguments import build_parser
from l2mac_tui.cli.options import Command, ExitStatus, given_settings, nth_instruction, store_root
from l2mac_tui.config.settings import load_config
from l2mac_tui.reports import narration, report
from l2mac_tui.session.stored import read_diff, read_state
from l2mac_tui.text import count, printable


def status(arguments: Namespace) -> None:
    state = read_state(store_root(arguments))
    if arguments.json:
        return print(json.dumps(report.status(state)))
    usage = f"{count(state.spending.total.requests, 'request')}, {narration.spending(state)}"
    lines = [
        f"{state.phase} on {state.start.branch} at {state.position.head[:7]}; {narration.model_label(state)}; {usage}"
    ]
    lines += [f"{number:>4} {item.status:8} {item.title}" for number, item in enumerate(state.registry.instructions, 1)]
    lines += [state.position.halt.reason] if state.position.halt and state.phase == "halted" else []
    return print(printable("\n".join(lines)))


def log(arguments: Namespace) -> None:
    root = store_root(arguments)
    state = read_state(root)
    instruction = None if arguments.instruction is None else nth_instruction(state, arguments.instruction)
    numbers = {item.id: f"#{number}" for number, item in enumerate(state.registry.instructions, 1)}
    for record in state.history.commits_by.get(instruction.id, []) if instruction else state.history.commits:
        label = record.commit.label
        owner = numbers.get(label.instruction or "", "")
        remark = " (abandoned)" if record.abandoned else ""
        print(printable(f"{record.commit.hash[:10]} {label.origin:8} {owner:5} {label.subject}{remark}"))
    span = state.history.span_of(instruction.id) if instruction else (state.start.base, state.position.head, [""])
    if arguments.diff and span:
        print(printable(read_diff(root, *span)), end="")


def print_report(arguments: Namespace) -> None:
    state = read_state(store_root(arguments))
    print(json.dumps(report.report(state)) if arguments.json else report.render(state, markdown=arguments.markdown))


def export(arguments: Namespace) -> None:
    from l2mac_tui.program.program_files import save_program

    drafts = read_state(store_root(arguments)).registry.drafts()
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
    "log": log,
    "report": print_report,
    "export": export,
    "doctor": doctor,
    "completion": completion,
}
