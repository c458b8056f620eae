"""The base class of the built-in tools."""

from typing import ClassVar, Self, get_args

from pydantic import ValidationError

from l2mac_tui.errors import CallError
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.llm.model_protocol import Json
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.tools.arguments import Arguments, minimal_schema
from l2mac_tui.tools.call_context import CallContext

EVERY_ROLE: tuple[ev.RoleName, ...] = get_args(ev.RoleName)
_SHOWN_PROBLEMS = 5


class Tool(Arguments):
    """A tool's docstring is its description for the model, and its fields are its arguments."""

    name: ClassVar[str]
    kind: ClassVar[ev.CallKind] = "other"
    roles: ClassVar[tuple[ev.RoleName, ...]] = ("builder",)  # the agents that get it
    streams: ClassVar[bool] = False  # its arguments are shown as they are written
    # The model is offered these arguments only where the work has tests.
    test_only_arguments: ClassVar[tuple[str, ...]] = ()
    # It is offered these, which may be nested, only where instructions run in parallel.
    parallel_only_arguments: ClassVar[tuple[str, ...]] = ()
    # It is offered these, which may be nested, only where there is a browser.
    browser_only_arguments: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def can_work(cls, state: State) -> bool:
        """Tell whether the tool can work in this run. If not, agents are not offered it."""
        return cls.kind != "command" or state.start.domain.commands

    @classmethod
    def is_of_use(cls, store: FileStore) -> bool:
        """Tell whether a new agent has anything to use the tool on. This runs on the store's thread."""
        return True

    @classmethod
    def with_arguments(cls, arguments: Json) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            problems = []
            for problem in error.errors()[:_SHOWN_PROBLEMS]:
                argument = ".".join(map(str, problem["loc"]))
                problems.append(f"{argument}: {problem['msg']}")
            takes = ", ".join(field.alias or name for name, field in cls.model_fields.items()) or "no arguments"
            raise CallError(f"Wrong arguments ({'; '.join(problems)}). {cls.name} takes: {takes}.") from error

    async def run(self, ctx: CallContext) -> None:
        """Record the call's result, or raise CallError."""
        raise NotImplementedError

    @classmethod
    def definition(cls, *, with_tests: bool = False, is_parallel: bool = False, has_browser: bool = False) -> Json:
        """Describe the tool as the model gets it."""
        schema = cls.model_json_schema()
        nested_schemas = schema.get("$defs", {})
        if not with_tests:
            for name in cls.test_only_arguments:
                del schema["properties"][name]
        withheld: list[str] = []
        if not is_parallel:
            withheld += cls.parallel_only_arguments
        if not has_browser:
            withheld += cls.browser_only_arguments
        for part in (schema, *nested_schemas.values()):
            for name in withheld:
                part["properties"].pop(name, None)

        docstring = schema.pop("description")
        definition: Json = {
            "name": cls.name,
            "description": " ".join(docstring.split()),
            "input_schema": minimal_schema(schema, nested_schemas),
        }
        if cls.streams:
            definition["eager_input_streaming"] = True
        return definition
