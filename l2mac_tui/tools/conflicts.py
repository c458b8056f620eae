"""What a completion needs after a conflict: each change that was left out is made again, or given up with a reason."""

from l2mac_tui.domains import prompt
from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.parallel.migration_clash import migration_clash
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.git.replay import BETWEEN_PLACES, still_left_out
from l2mac_tui.text import brief_list
from l2mac_tui.tools.base import CallContext


async def is_clear_of_conflicts(ctx: CallContext, reason: str) -> bool:
    """Otherwise the call has been refused. A reason counts only for conflicts that the agent has read."""
    if not (lane := ctx.state.lane):
        return True
    if lane.conflicts:
        is_read = lane.conflicts_read.issuperset(lane.conflicts)
        if not (is_read and reason.strip()):
            raise CallError(prompt("unresolved" if is_read else "conflicts_follow", paths=brief_list(lane.conflicts)))
    if clash := await ctx.workspace.call(lambda store: migration_clash(store, ctx.state)):
        raise CallError(prompt("migration_clash", clash=clash))
    accounts = {path: account for path, account in lane.changed_again.items() if path not in lane.conflicts}

    def passed_over(store: FileStore) -> dict[str, str]:
        places = {path: still_left_out(account, store.text(path)) for path, account in accounts.items()}
        return {path: BETWEEN_PLACES.join(left) for path, left in places.items() if left}

    if accounts and (left := await ctx.workspace.call(passed_over)):
        ctx.run.record(ctx.result(prompt("passed_over", paths=brief_list(left)), ok=False), ev.ConflictsShown(left))
        return False
    return True
