"""Lets the tools that read fall back on the installed libraries, where a path names nothing in the store."""

from l2mac_tui.errors import CallError
from l2mac_tui.evaluator.projects.libraries import Libraries, may_be_library
from l2mac_tui.store import agent_files
from l2mac_tui.tools.call_context import CallContext


async def libraries_for(ctx: CallContext, name: str, not_in_store: CallError) -> Libraries:
    """Return the libraries if the name may be in one. Otherwise raise the store's own error."""
    if not may_be_library(name) or name in ctx.workspace.store.files:
        raise not_in_store
    await ctx.workspace.call(lambda store: agent_files.check_not_denied(store, store.spelled(name)))
    return await ctx.gate.installer.libraries()


def not_installed(name: str) -> CallError:
    return CallError(
        f"{name} is not in the store or an installed library, or is off limits. list_files shows a library's files. "
        "A dependency that you add is installed at your next command."
    )
