"""The tool read_url."""

import asyncio

from pydantic import Field

from l2mac_tui.config.hosts import LOOPBACK
from l2mac_tui.domains import prompt
from l2mac_tui.environment.network.policy import Policy, hosts_in
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.pictures import starts_as_picture
from l2mac_tui.prompting.pages import web_page_path
from l2mac_tui.recording.messages import put_text
from l2mac_tui.tools import pictures
from l2mac_tui.tools.base import EVERY_ROLE, Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.paging import PAGE_LINES, page_of

_MOST_PAGE_BYTES = 16_000
_MARKING_BYTES = 300


def as_material(text: str, path: str, offset: int, limit: int, room: int) -> str:
    """Return a part of a web page, between marks. They hold its hash, so the page cannot have its own closing mark."""
    page = page_of(text, offset, limit, min(room, _MOST_PAGE_BYTES) - _MARKING_BYTES, path)
    return prompt("material", mark=path.lstrip(":"), text=page.text)


class ReadUrl(Tool):
    """Read a page from an allowed host, as Markdown."""

    name = "read_url"
    kind = "web"
    roles = EVERY_ROLE
    url: str = Field(min_length=1, max_length=4000)

    @classmethod
    def can_work(cls, state: State) -> bool:
        return bool(state.settings.allow_host)

    async def run(self, ctx: CallContext) -> None:
        # These are slow to load.
        from l2mac_tui.environment.network.download import HostRefused, download
        from l2mac_tui.tools.web_pages import as_markdown

        try:
            page = await download(self.url.strip(), Policy(hosts_in(ctx.state.settings.allow_host)))
        except HostRefused as refusal:
            if refusal.host.name == LOOPBACK:  # it probably means its own server, so the user is not asked
                ctx.answer(f"{refusal} {prompt('own_server')}", ok=False)
                return
            ctx.gate.runners.environments.note_refused([str(refusal.host)])
            ctx.gate.runners.tell_user([f"read_url was refused. {refusal}"])
            raise
        if starts_as_picture(page.data):
            await pictures.show(ctx, page.url, page.data)
            return
        text, first_line = await asyncio.to_thread(as_markdown, page)
        if not text.strip():
            ctx.answer(prompt("empty_page"))
            return
        whole, _ = put_text(ctx.run.journal, text)
        shown = as_material(ctx.run.journal.get(whole), web_page_path(whole), first_line, PAGE_LINES, ctx.room)
        if page.url != self.url:
            shown = f"From {page.url}\n{shown}"
        ctx.run.record(ctx.result(shown, whole=whole))
