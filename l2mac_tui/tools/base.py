"""The base class of the built-in tools."""

from typing import ClassVar, get_args

from l2mac_tui.journal import events as ev
from l2mac_tui.llm.protocol import Json
from l2mac_tui.tools.arguments import Arguments, lean
from l2mac_tui.tools.call_context import CallContext

EVERY_ROLE: tuple[ev.RoleName, ...] = get_args(ev.RoleName)


class Tool(Arguments):
    """A tool's docstring is its description for the model, and its fields are its arguments."""

    name: ClassVar[str]
    kind: ClassVar[ev.CallKind] = "other"
    roles: ClassVar[tuple[ev.RoleName, ...]] = ("builder",)  # the agents that get it
    streams: ClassVar[bool] = False  # its arguments are shown as they are written
    about_tests: ClassVar[tuple[str, ...]] = ()  # arguments that are left out where the work has no tests
    about_lanes: ClassVar[tuple[str, ...]] = ()  # and those, at any depth, where instructions run one at a time

    async def run(self, ctx: CallContext) -> None:
        """Records the call's result, or raises CallError."""
        raise NotImplementedError

    @classmethod
    def definition(cls, *, with_tests: bool, is_parallel: bool) -> Json:
        schema = cls.model_json_schema()
        for name in () if with_tests else cls.about_tests:
            del schema["properties"][name]
        for part in (schema, *schema.get("$defs", {}).values()):
            for name in () if is_parallel else cls.about_lanes:
                part["properties"].pop(name, None)
        return {
            "name": cls.name,
            "description": " ".join(schema.pop("description").split()),
            "input_schema": lean(schema, schema.get("$defs", {})),
            **({"eager_input_streaming": True} if cls.streams else {}),
        }
