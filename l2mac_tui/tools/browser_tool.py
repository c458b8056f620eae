"""The tool use_browser."""

import asyncio
import base64
import re
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from l2mac_tui.domains import prompt
from l2mac_tui.environment.browser.client import Seen
from l2mac_tui.environment.hints import host_hints
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import Picture
from l2mac_tui.journal.state.agent import Agent
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.pictures import BadPicture
from l2mac_tui.prompting import context_window
from l2mac_tui.prompting.pages import output_path
from l2mac_tui.prompting.surroundings import has_browser
from l2mac_tui.recording.messages import put_text
from l2mac_tui.recording.pictures import Loaded, load, most_tokens
from l2mac_tui.recording.signals import Working
from l2mac_tui.text import clip, shorten
from l2mac_tui.tools import pictures
from l2mac_tui.tools.arguments import Arguments
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.command_tools import describe_effects, enter_copy, join_lines, open_environment
from l2mac_tui.tools.paging import PAGE_LINES, page_of
from l2mac_tui.workspace.guarded_process import run_guarded

_MOST_STEPS = 50
_MOST_SCREENSHOTS = 5
_MOST_OUTLINE_BYTES = 6000
_LEAST_OUTLINE_BYTES = 500
_LONGEST_LINE = 500
_WINDOW_WIDTH = re.compile(r"in a window (\d+) wide")


class Step(Arguments):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    action: Literal["open", "click", "type", "select", "press", "resize", "screenshot"]
    target: str = Field("", max_length=4000)
    text: str = Field("", max_length=100_000)


class _Visit(NamedTuple):
    seen: Seen | None  # None if the browser gave no answer
    news: list[str]


class UseBrowser(Tool):
    """Take steps in a browser that reaches your background servers. Returns the page's outline, console errors and
    failed requests. target is a URL, a ref from the last outline, or a visible name. text is what to type or select,
    a key, or a size such as 375x667. No steps looks again."""

    name = "use_browser"
    kind = "command"
    roles = ("builder", "reviewer")
    steps: tuple[Step, ...] = Field(max_length=_MOST_STEPS)

    @classmethod
    def can_work(cls, state: State) -> bool:
        return has_browser(state)

    async def run(self, ctx: CallContext) -> None:
        if sum(step.action == "screenshot" for step in self.steps) > _MOST_SCREENSHOTS:
            raise CallError(f"Take at most {_MOST_SCREENSHOTS} screenshots in one call.")
        runner = await ctx.gate.runner()
        if not await runner.authorise(f"A browser: {context_window.subject_of(self.model_dump(mode='json'))}"):
            raise CallError("The user did not allow the browser. Go on without it.")

        batch = ctx.state.review.batch
        if batch:
            await enter_copy(ctx, runner, batch.seq)
            visit = await self._browse(ctx, runner)
            ctx.run.record(await _result(ctx, runner, visit, []))
            return
        # The agent's servers run meanwhile, and may write to the store as a command may.
        label = ctx.label("Use the browser", "command")
        reaches_outside = bool(runner.settings.allow_host)
        visit, effects = await run_guarded(
            ctx.run, ctx.workspace, runner, label, ctx.call, lambda: self._browse(ctx, runner), network=reaches_outside
        )
        result = await _result(ctx, runner, visit, describe_effects(ctx, runner, effects))
        ctx.workspace.end_command(effects, result)

    async def _browse(self, ctx: CallContext, runner: Runner) -> _Visit:
        ctx.run.signal(Working("using the browser"))
        opened, news = await open_environment(ctx, runner)
        if not news and not opened.browser.is_running and has_browsed(ctx.agent):
            news.append(prompt("new_browser"))
        seen = None
        try:
            seen = await runner.browse(opened, [step.model_dump() for step in self.steps])
        except CallError as error:
            news.append(str(error))
        news += [f"[{item}]" for item in opened.supervisor.take_news()]
        return _Visit(seen, news)


def has_browsed(agent: Agent) -> bool:
    return _last_outline(agent) is not None


def window_width(screenshot: Picture) -> int:
    """Return how wide the browser's window was. A screenshot of one element says so in its remark."""
    said = _WINDOW_WIDTH.search(screenshot.remark)
    return int(said[1]) if said else screenshot.width


def _last_outline(agent: Agent) -> ev.Blob | None:
    for message in reversed(agent.messages):
        if isinstance(message, ev.CallEnded) and message.call.name == UseBrowser.name and message.whole:
            return message.whole
    return None


async def _result(ctx: CallContext, runner: Runner, visit: _Visit, effects: list[str]) -> ev.CallEnded:
    hints = host_hints(runner)
    ctx.gate.runners.tell_user(hints)
    remarks = [*visit.news, *hints, *effects]
    seen = visit.seen
    if not seen:
        return ctx.result(runner.variables.cut(join_lines(remarks)), ok=False)
    if "ERR_CONNECTION_REFUSED" in seen.failure:
        remarks.append(prompt("nothing_listens"))
    screenshots, problems = await _screenshots(ctx, runner, seen)

    room = context_window.result_bytes(ctx.agent, ctx.tokens_of(ctx.pictures_that_fit(screenshots)))
    lines = runner.variables.cut_from_page(join_lines([*_summary(seen), *remarks, *problems])).split("\n")
    summary = clip("\n".join(shorten(line, _LONGEST_LINE) for line in lines), room // 2)
    if not seen.outline:
        return ctx.result(summary, ok=not seen.failure, pictures=screenshots)
    whole, _ = put_text(ctx.run.journal, runner.variables.cut_from_page(seen.outline))
    if whole == _last_outline(ctx.agent):
        summary += f"\n{prompt('same_outline')}"
        return ctx.result(summary, ok=not seen.failure, whole=whole, pictures=screenshots)
    outline_room = max(min(room - len(summary.encode()), _MOST_OUTLINE_BYTES), _LEAST_OUTLINE_BYTES)
    outline = page_of(ctx.run.journal.get(whole), 1, PAGE_LINES, outline_room, output_path(whole))
    return ctx.result(f"{summary}\n{outline.text}", ok=not seen.failure, whole=whole, pictures=screenshots)


def _summary(seen: Seen) -> list[str]:
    lines = [seen.failure, seen.heading, *seen.notes]
    for title, items in (("Console errors", seen.errors), ("Failed requests", seen.failed_requests)):
        if items:
            lines.append(f"{title}:")
            lines += [f"- {item}" for item in items]
    if not seen.errors and not seen.failed_requests:
        lines.append("No console error, and no failed request.")
    return lines


async def _screenshots(ctx: CallContext, runner: Runner, seen: Seen) -> tuple[list[Loaded], list[str]]:
    """Return the screenshots, and a line for each that is left out."""
    taken = sum(name.startswith(pictures.SCREENSHOT) for name in pictures.of_this_job(ctx))
    tokens = most_tokens(ctx.agent.started.window)
    screenshots: list[Loaded] = []
    problems = []
    for screenshot in seen.screenshots:
        if runner.variables.shows_password(screenshot.text):  # it cannot be cut out of a picture
            problems.append(prompt("screenshot_withheld"))
            continue
        name = f"{pictures.SCREENSHOT}{taken + len(screenshots) + 1}"
        shows = clip(runner.variables.cut_from_page(screenshot.shows), _LONGEST_LINE)
        try:
            screenshots.append(await asyncio.to_thread(load, name, base64.b64decode(screenshot.png), tokens, shows))
        except BadPicture as problem:
            problems.append(f"[A screenshot {problem}.]")
    return screenshots, problems
