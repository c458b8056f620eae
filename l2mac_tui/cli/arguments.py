"""Defines the commands and their flags. This module imports almost nothing, so that --help is instant."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from l2mac_tui import __version__
from l2mac_tui.errors import Refusal
from l2mac_tui.examples import EXAMPLES

_ABOUT = (
    "Give a model a long job, and watch, step, edit and roll back its work. With no command: open the screen. "
    "That takes the settings of `run`, such as --model."
)
_PROVIDERS = (
    "Providers: anthropic, openai, openai-chat, azure, openrouter, gemini, ollama, bedrock, vertex, foundry. "
    "Or acp:COMMAND, for a coding agent that speaks the Agent Client Protocol"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Raise Refusal, where argparse would print the usage and exit."""
        sentence = message[:1].upper() + message[1:]
        raise Refusal(f"{sentence}. See: {self.prog} --help")


def _common(parser: argparse.ArgumentParser) -> None:
    """Add the flags that every command takes."""
    add = parser.add_argument
    unset = argparse.SUPPRESS  # with no default to overwrite them, these can stand before or after the command
    add("-C", dest="folder", metavar="DIR", type=Path, default=unset, help="the project's folder (default: here)")
    add("--debug-log", metavar="FILE", type=Path, default=unset, help="append a log, with no secrets in it")


def _front_end(parser: argparse.ArgumentParser) -> None:
    """Add the flags that replace the screen with printed output."""
    parser.add_argument("--headless", action="store_true", help="run to the end, printing progress")
    parser.add_argument("--json", action="store_true", help="headless, with one JSON event a line")


def _model(parser: argparse.ArgumentParser) -> None:
    """Add the flags that choose the models."""
    add = parser.add_argument
    model = "[PROVIDER:]NAME"
    add("--model", metavar=model, help=f"default: claude-sonnet-5-6, or a local server's only model. {_PROVIDERS}")
    add("--base-url", metavar="URL", help="the address of that model's provider, such as a local server")
    add("--planner-model", metavar=model, help="default: --model")
    add("--reviewer-model", metavar=model, help="default: --model")
    fallback_help = "takes over a job when the model is stuck, out of turns or down; repeat it for more, in order"
    add("--fallback-model", metavar=model, action="append", help=fallback_help)
    add("--effort", metavar="LEVEL", help="how hard models think: low, medium, high, xhigh, max or default")


def _timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--command-timeout", metavar="SECONDS", help="for commands and checks (default 300)")


def _installing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--python", metavar="VERSION_OR_PATH", help="for Python projects (default: what each asks for)")
    add("--allow-network", action=argparse.BooleanOptionalAction, help="install dependencies without asking")


def _processes(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say what any of the project's processes gets, a git hook too."""
    _timeout(parser)
    add = parser.add_argument
    add("--env", metavar="NAME", action="append", help="pass this environment variable to commands and checks")
    add("--env-file", metavar="FILE", action="append", help="and those in this file")
    add("--sandbox", action=argparse.BooleanOptionalAction, help="run commands and checks under bubblewrap (default)")
    add("--allow-host", metavar="HOST[:PORT]", action="append", help="processes may reach it, as localhost:5432")


def _checking(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say which checks run, and in what environment."""
    add = parser.add_argument
    add("--check", metavar="COMMAND", action="append", help="must exit 0 to complete; replaces the detected checks")
    add("--final-check", metavar="COMMAND", action="append", help="a slow check, for the last instruction only")
    add("--also-check", metavar="COMMAND", action="append", help="must exit 0 too, beside the detected checks")
    add("--skip-check", metavar="NAME_OR_DIR", action="append", help="leave out a detected check, or a folder's")
    add("--writable", metavar="PATH", action="append", help="open data with no copy, or a denied path, to processes")
    _processes(parser)
    _installing(parser)
    add("--mcp-config", metavar="FILE", action="append", help="MCP servers as in .mcp.json, run outside the sandbox")
    add("--max-memory", metavar="MB", help="for an environment's processes together (default: half the machine's)")


def _parallel(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--parallel", metavar="N", help="run up to N independent instructions at once (default 1)")


def _agents(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say which agents work, and within what limits."""
    _model(parser)
    _parallel(parser)
    add = parser.add_argument
    switch = argparse.BooleanOptionalAction
    add("--context-window", metavar="TOKENS", help="default: the model's, at most 200000")
    add("--max-turns", metavar="N", help="for each instruction (default 100)")
    add("--max-cost", metavar="USD", help="for the run (default 10)")
    add("--max-tokens", metavar="N", help="for the run, where the price is unknown (default 5000000)")
    add("--max-wait", metavar="MINUTES", help="for a rate limit or an outage (default 1.5, or 720 with --detach)")
    add("--review", action=switch, help="have a fresh agent try the result, and fix what it finds")
    add("--mutants", metavar="N", help="try N small changes to each instruction's new code on its tests (default 0)")


def _settings(parser: argparse.ArgumentParser) -> None:
    """Add the flags for a run's settings."""
    _agents(parser)
    add = parser.add_argument
    add("--notify", metavar="COMMAND", help="run when the run ends or needs you, with `status --json` as its input")
    _checking(parser)
    add("--checks", action=argparse.BooleanOptionalAction, help="run checks (default)")


def _running(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the commands that start or continue a run."""
    _front_end(parser)
    _settings(parser)
    add = parser.add_argument
    add("--allow-dirty", action="store_true", help="save uncommitted work as the run's first commit")
    add("--domain", metavar="NAME_OR_FILE", help="codebase (default), book, or a domain file")


def _continuing(parser: argparse.ArgumentParser) -> None:
    """Add the flags of the commands that continue a run."""
    add = parser.add_argument
    add("--message", metavar="TEXT", help="for the agent: an answer or a correction")
    add("--accept", action="store_true", help="first accept the active instruction, or a blind suite")
    _detaching(parser)
    _running(parser)


def _detaching(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--detach", action="store_true", help="headless, in the background; returns once it has started"
    )


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="l2mac-tui", description=_ABOUT, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"l2mac-tui {__version__}")
    _common(parser)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, description: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        _common(added)
        return added

    def on_a_run(name: str, description: str) -> argparse.ArgumentParser:
        """Add a command that works on an existing run."""
        added = command(name, description)
        added.add_argument("--run", metavar="N", type=int, help="which of the folder's runs (default: the latest)")
        return added

    run = command("run", "start a run")
    task = run.add_mutually_exclusive_group()
    task.add_argument("task", metavar="TASK", nargs="?", help="what to build; '- [ ]' lines are requirements")
    task.add_argument("--task-file", metavar="FILE", type=Path, help="the task, from a file; - is standard input")
    task.add_argument("--example", choices=list(EXAMPLES), help="a task that ships with l2mac-tui")
    run.add_argument("--program", metavar="FILE", type=Path, help="your own instructions, in place of the planner's")
    run.add_argument("--new", action="store_true", help="start although the folder has an unfinished run")
    _detaching(run)
    _running(run)

    resume = on_a_run("resume", "continue the run, with the settings it had unless given again")
    replan = on_a_run("replan", "have the planner rewrite what is pending, or plan a follow-up; then go on")
    replan.add_argument(
        "words",
        metavar="TEXT",
        nargs="?",
        default="",
        help="what to change or add; with none, the task file is read again",
    )
    replan.add_argument("--task-file", metavar="FILE", type=Path, help="a new version of the task; - is standard input")
    review = on_a_run("review", "have a fresh agent try the result; then fix what it finds")
    review.add_argument("--no-mend", action="store_true", help="only report the faults")
    _continuing(resume)
    _continuing(replan)
    _continuing(review)

    send = on_a_run("send", "give the agent a message or an answer, also while another process has the run")
    send.add_argument("text", metavar="TEXT")
    on_a_run("pause", "have the process that has the run stop it, after the turn in flight")
    wait = on_a_run("wait", "print the progress of a run that another process has, and end with its exit status")
    wait.add_argument("--json", action="store_true", help="one JSON event a line")

    setup = command("setup", "have an agent find out how the project's tests run, and offer that as l2mac.toml")
    setup.add_argument("--save", action="store_true", help="commit the recipe: the one found earlier, if there is one")
    _running(setup)

    demo = command("demo", "run a scripted example; needs no key and no network")
    _front_end(demo)
    _parallel(demo)

    check = command("check", "run the checks now, with no model")
    _checking(check)

    status = on_a_run("status", "show the run's state")
    status.add_argument("--json", action="store_true", help="as JSON")

    runs = command("runs", "list the folder's runs")
    runs.add_argument("--all", action="store_true", help="your unfinished runs in every folder of this machine")
    runs.add_argument("--json", action="store_true", help="as JSON")

    notes = on_a_run("notes", "list the standing notes, which every agent gets")
    notes.add_argument("--remove", metavar="N", type=int, help="remove the Nth")

    diff = on_a_run("diff", "print the run's own changes")
    diff.add_argument("--instruction", metavar="N", type=int, help="only those of the Nth instruction")
    diff.add_argument("--stat", action="store_true", help="only the files, and how much each changed")

    log = on_a_run("log", "list the run's commits")
    log.add_argument("--instruction", metavar="N", type=int, help="only those of the Nth instruction")
    log.add_argument("--diff", action="store_true", help="and their combined diff")

    trace = on_a_run(
        "trace", "go from a requirement to its instructions, commits, lines and tests, or from a line back"
    )
    trace.add_argument("subject", metavar="REQUIREMENT|FILE[:LINE]", help="such as R3, or app.py:12")

    rollback = on_a_run("rollback", "go back (or forward again) to a commit of the run")
    target = rollback.add_mutually_exclusive_group(required=True)
    target.add_argument("commit", metavar="COMMIT", nargs="?")
    target.add_argument("--before", metavar="N", type=int, help="to the start of the Nth instruction")
    target.add_argument("--undo", action="store_true", help="to just before the last rollback")
    target.add_argument("--replan", action="store_true", help="to just before the last replan")
    rollback.add_argument("--files-only", action="store_true", help="keep the position and the agent's context")
    rollback.add_argument("--file", metavar="PATH", help="only this file of the store")
    rollback.add_argument("--keep-mine", action="store_true", help="leave files that you edited as they are")
    rollback.add_argument("--yes", action="store_true", help="do not ask")

    finish = on_a_run("finish", "make a branch with one commit for each instruction")
    finish.add_argument("--branch", metavar="NAME", help="its name; also print a pull request description")
    finish.add_argument("--pr", action="store_true", help="push that branch, and open the pull request with gh")
    finish.add_argument(
        "--hooks",
        action=argparse.BooleanOptionalAction,
        help="run the repository's commit hooks, in the sandbox (default: only with --pr)",
    )
    _processes(finish)

    report = on_a_run("report", "requirements, metrics and cost")
    report_format = report.add_mutually_exclusive_group()
    report_format.add_argument("--json", action="store_true", help="as JSON")
    report_format.add_argument("--markdown", action="store_true", help="as Markdown")
    report_format.add_argument("--html", metavar="FILE", type=Path, help="write one page, with screenshots and diffs")

    export = on_a_run("export", "save the whole run, for import; or only its program, for run --program")
    export.add_argument("file", metavar="FILE", type=Path, help="a new file: .l2mac, or .json or .yaml for the program")
    imported = command("import", "bring an exported run into this clone, or into an empty folder")
    imported.add_argument("file", metavar="FILE", type=Path, help="a .l2mac file")

    bench = command("bench", "score a model on a public benchmark, with l2mac-tui or alone; results go in -C DIR")
    bench.add_argument("suite", choices=["slopcodebench", "paper", "humaneval"])
    bench.add_argument("--data", metavar="DIR", type=Path, required=True, help="where you have downloaded the suite")
    bench.add_argument("--only", metavar="NAME", action="append", help="this problem; repeat it for more")
    bench.add_argument("--baseline", action="store_true", help="one agent with the whole task, and the same tools")
    bench.add_argument("--repeat", metavar="N", type=int, default=1, help="times to run each problem (default 1)")
    _agents(bench)
    _installing(bench)
    _timeout(bench)

    doctor = command("doctor", "what works on this machine, and how to fix what does not")
    doctor.add_argument("--live", action="store_true", help="also make one tool round trip with the model")
    _model(doctor)
    _checking(doctor)

    completion = command("completion", "print a shell completion script")
    completion.add_argument("shell", choices=["bash", "zsh", "tcsh"])
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse the command line. Its `command` is None if it has only flags.

    Settings with no command have a parser of their own. If the main parser took them, a setting that stands before a
    command would be ignored, where it should be refused.
    """
    without_command = _Parser(prog="l2mac-tui", add_help=False, allow_abbrev=False)
    _common(without_command)
    _settings(without_command)
    with suppress(Refusal):
        return without_command.parse_args(argv, argparse.Namespace(command=None))
    return build_parser().parse_args(argv)
