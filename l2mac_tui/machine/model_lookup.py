"""Looks up each model once while a run is open, and records what is learned."""

from dataclasses import replace

from l2mac_tui.config.endpoints import with_found_addresses
from l2mac_tui.errors import Halt, KeyNeeded
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import ModelInfo
from l2mac_tui.llm.model_protocol import ModelError, Models
from l2mac_tui.machine import halts
from l2mac_tui.machine.rate_limiter import RateLimiter
from l2mac_tui.recording.run import Run
from l2mac_tui.recording.signals import Notice, Working


class ModelLookup:
    def __init__(self, run: Run, models: Models, limiter: RateLimiter) -> None:
        self._run = run
        self._models = models
        self._limiter = limiter

    def forget_models(self) -> None:
        """Have the models looked up again. After a halt, the user may have changed the server."""
        self._limiter.described.clear()
        self._limiter.silent_fallbacks.clear()

    async def check_fallbacks(self) -> None:
        """Halt now for a fallback that could not take over, and not hours later when it is needed."""
        state = self._run.state
        for choice in state.choices_left[1:]:
            if not self.is_described(choice) and choice not in self._limiter.silent_fallbacks:
                self._run.signal(Working("looking up the fallback model"))
                await self._describe_fallback(choice)
            model = self._run.state.models.get(choice)
            if model and (problem := halts.cost_limit_problem(model, state.settings)):
                raise Halt("cost", problem)

    async def _describe_fallback(self, choice: str) -> None:
        try:
            await self.describe(choice)
        except ModelError as error:
            reason = f"The fallback {choice} cannot be used. {error}"
            if error.kind == "key":
                raise KeyNeeded(reason, choice) from error
            if error.kind != "transient":
                raise Halt("api", reason) from error
            self._limiter.silent_fallbacks.add(choice)
            self._run.signal(Notice(f"The fallback {choice} does not answer now. {error}"))

    def is_described(self, choice: str) -> bool:
        return choice in self._run.state.models and choice in self._limiter.described

    async def describe(self, choice: str) -> None:
        run = self._run
        known = run.state.models.get(choice)
        if not run.state.start.demo:
            self._remember_address(choice)
        info = await self._models.describe(choice, run.state.settings)
        if known and known.label == info.label:
            info = _with_earlier_refusals(info, known)
        self._limiter.described.add(choice)
        if info != known:
            run.record(ev.ModelDescribed(info, choice))

    def _remember_address(self, choice: str) -> None:
        settings = with_found_addresses(self._run.state.settings, [choice])
        if settings != self._run.state.settings:
            self._run.record(ev.SettingsChanged(settings.as_stored()))


def _with_earlier_refusals(info: ModelInfo, known: ModelInfo) -> ModelInfo:
    """Add to a new description of a model what its server's earlier refusals have taught, since that still holds."""
    if info.efforts is None:
        info = replace(info, efforts=known.efforts)
    leave_out = tuple(dict.fromkeys(known.leave_out + info.leave_out))
    max_output = info.max_output or known.max_output
    return replace(info, leave_out=leave_out, max_output=max_output, replies_to_results=known.replies_to_results)
