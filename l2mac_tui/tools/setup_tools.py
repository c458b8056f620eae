"""The setup agent's own tools: a run_command that may install, and submit_setup."""

from typing import ClassVar

from l2mac_tui.config.recipe import Recipe, parse_recipe
from l2mac_tui.domains import prompt
from l2mac_tui.environment.network.policy import Reach
from l2mac_tui.environment.runner import Runner
from l2mac_tui.errors import CallError, Refusal
from l2mac_tui.journal import events as ev
from l2mac_tui.prompting import context_window
from l2mac_tui.text import fingerprint, sendable, unix_lines
from l2mac_tui.tools.base import Tool
from l2mac_tui.tools.call_context import CallContext
from l2mac_tui.tools.command_tools import RunInCopy, has_run_commands
from l2mac_tui.verification.recipe_trial import RecipeTrial, Rejected, copy_name
from l2mac_tui.verification.recipes import text_in_force, users_text_of


class RunForSetup(RunInCopy):
    """Run a shell command in your own copy of the files. background leaves it running, as for a server. network lets
    it reach the package indexes."""

    roles = ("setup",)
    hints_prompt: ClassVar[str] = "setup_hints"

    @property
    def _reach(self) -> Reach:
        return "indexes" if self.network else "named"

    async def _may_use_network(self, runner: Runner) -> bool:
        if await runner.may_install(f"what the setup agent tries ({self.command})"):
            return True
        raise CallError("The user has not allowed installs. A recipe that needs one asks them again.")

    def _copy_name(self, ctx: CallContext) -> object:
        return copy_name(ctx.state)

    def _has_used_a_copy(self, ctx: CallContext) -> bool:
        return has_run_commands(ctx.agent)


class SubmitSetup(Tool):
    """Have a recipe tried: the whole text of an l2mac.toml. If it works, your job ends."""

    name = "submit_setup"
    kind = "setup"
    roles = ("setup",)
    streams = True
    recipe: str

    async def run(self, ctx: CallContext) -> None:
        if ctx.state.notes_for("setup", ctx.agent.notes):
            raise CallError("Not yet: the user has just sent a message. Read it, then submit.")
        state = ctx.state.snapshot()
        users_text = await ctx.workspace.call(lambda store: users_text_of(state, store))
        users = parse_recipe(users_text)
        text = sendable(unix_lines(self.recipe))
        is_empty = not text.strip()
        if is_empty:  # it says that the set-up is right as it is
            text = text_in_force(users_text, state.setup.accepted)
        keys = _checked(text, users)

        blames_the_code = is_empty or self._repeats_a_refused_recipe(ctx)
        ctx.run.record(ev.RecipeTried(text))
        trial = RecipeTrial(ctx.run, ctx.workspace, ctx.gate, ctx.checkouts)
        try:
            acceptance = await trial.run(blames_the_code=blames_the_code)
        except Rejected as rejection:
            raise CallError(f"Refused. {rejection}\n{prompt('recipe_refused')}") from rejection
        if not ctx.state.setting_up:  # the user has ended the set-up meanwhile
            return

        skipped = tuple(name for name in keys.skip_check if name not in users.skip_check)
        accepted = ev.RecipeAccepted(text, fingerprint(users_text), skipped)
        results = ctx.last_results(f"The recipe is accepted. {acceptance.summary}")
        ctx.run.record(*results, accepted, ev.SetupEnded(acceptance.failures_are_own))

    def _repeats_a_refused_recipe(self, ctx: CallContext) -> bool:
        """Tell whether the agent has read why this same recipe was refused. An interrupted try does not count."""
        for message in reversed(ctx.agent.messages):
            if isinstance(message, ev.CallEnded) and message.call.kind == self.kind:
                arguments = context_window.arguments_of(ctx.run.journal, ctx.agent, message.call)
                return arguments.get("recipe") == self.recipe
        return False


def _checked(text: str, users: Recipe) -> Recipe:
    try:
        keys = parse_recipe(text)
    except Refusal as refusal:
        raise CallError(str(refusal)) from refusal
    # Such commands are taken at their word, so only the user may give them.
    if set(keys.also_check) != set(users.also_check) or set(keys.final_check) != set(users.final_check):
        raise CallError("Leave also_check and final_check as the user has them. Put test commands in check.")
    return keys
