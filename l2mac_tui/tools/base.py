"""What every tool is, and what it works with."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state import Agent, Instruction, State
from l2mac_tui.llm.protocol import Json
from l2mac_tui.runtime import context
from l2mac_tui.runtime.gate import Gate
from l2mac_tui.runtime.run import Run
from l2mac_tui.runtime.workspace import Workspace
from l2mac_tui.store.records import Label, Origin
from l2mac_tui.text import clip, one_line


@dataclass(frozen=True)
class CallContext:
    """One call in progress."""

    run: Run
    workspace: Workspace
    gate: Gate
    agent: Agent
    call: ev.Call

    @property
    def state(self) -> State:
        return self.run.state

    @property
    def instruction(self) -> Instruction:
        return self.state.registry.by_id[self.agent.started.instruction or ""]

    @property
    def room(self) -> int:
        """Bytes that the result may take."""
        return context.result_bytes(self.agent)

    def label(self, subject: str, origin: Origin) -> Label:
        return Label(one_line(subject, 72), origin, self.instruction.id)

    def result(self, text: str, *, ok: bool = True, seen: dict[str, ev.FileSeen] | None = None) -> ev.CallEnded:
        return self.run.result(self.call, clip(text, self.room), ok=ok, seen=seen)

    def answer(self, text: str, *, ok: bool = True, seen: dict[str, ev.FileSeen] | None = None) -> None:
        self.run.record(self.result(text, ok=ok, seen=seen))

    def end_turn(self, text: str, event: ev.Event) -> None:
        """Answers, and records an event after which the reply's other calls must not run."""
        skipped = self.run.not_run(self.agent.pending[1:], f"it came after {self.call.name}.")
        self.run.record(self.result(text), *skipped, event)


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Tool(Arguments):
    name: ClassVar[str]
    streams: ClassVar[bool] = False
    about_tests: ClassVar[tuple[str, ...]] = ()  # arguments that are left out where the work has no tests

    async def run(self, ctx: CallContext) -> None:
        """Records the call's result, or raises CallError."""
        raise NotImplementedError

    @classmethod
    def definition(cls, *, with_tests: bool) -> Json:
        schema = cls.model_json_schema()
        for name in () if with_tests else cls.about_tests:
            del schema["properties"][name]
        return {
            "name": cls.name,
            "description": " ".join(schema.pop("description").split()),
            "input_schema": _lean(schema, schema.get("$defs", {})),
            **({"eager_input_streaming": True} if cls.streams else {}),
        }


def _lean(schema: Json, definitions: Json) -> Json:
    """Only what a model needs, since every request carries it."""
    if "$ref" in schema:
        return _lean(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    lean: dict[str, Any] = {key: schema[key] for key in ("type", "enum", "description") if key in schema}
    if "items" in schema:
        lean["items"] = _lean(schema["items"], definitions)
    if "properties" in schema:
        lean["properties"] = {name: _lean(field, definitions) for name, field in schema["properties"].items()}
    return lean | ({"required": schema["required"]} if "required" in schema else {})
