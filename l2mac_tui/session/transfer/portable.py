"""Says what of a run goes with it to another machine. Both ends apply this, since an import cannot trust the file."""

from dataclasses import replace
from typing import Any

from l2mac_tui.config import agent_commands
from l2mac_tui.config.settings import CHECK_COMMANDS, LIMITS, MODEL_SETTINGS, USER_SETTINGS, Config, Settings, as_flags
from l2mac_tui.journal import events as ev
from l2mac_tui.journal.records import StoredSettings

# These describe the job. Any other setting is a permission, an address, a price, or a path or a command of the user's.
# The checks are commands too, but they run in the sandbox, as the project's own tests do.
_OF_THE_JOB = (
    *MODEL_SETTINGS, "effort", "context_window", "parallel", "max_turns", "max_wait", "mutants",
    "check", "final_check", "also_check", "skip_check", "checks", "review", "command_timeout", *LIMITS,
)  # fmt: skip
_SAFE_TO_QUOTE = ("env", "allow_host", "allow_network", "sandbox")
_NOT_WORTH_NAMING = ("notify", "prices", "providers")


def portable(event: ev.Event) -> ev.Event:
    """Return the event without the settings that stay behind, and without what it says of data out of history.

    Such data is not exported, since it may be secret. A rollback must then not look for it, or write where it was.
    """
    match event:
        case ev.InLane():
            return replace(event, event=portable(event.event))
        case ev.RunStarted():  # an import must not name a file of the user's for `replan` to read
            return replace(event, settings=_of_the_job(event.settings), task_file=None)
        case ev.ReplanAsked():
            return replace(event, task_file=None)
        case ev.SettingsChanged():
            return replace(event, settings=_of_the_job(event.settings))
        case ev.Planned() | ev.Revised():
            drafts = {name: _without_command(draft) for name, draft in event.instructions.items()}
            return replace(event, instructions=drafts)
        case ev.Edited() | ev.WordsRestored():
            return replace(event, draft=_without_command(event.draft))
        case ev.DataChanged():
            return ev.DataChanged({}, event.instruction)
        case ev.RollbackBegan() | ev.LandingBegan():
            return replace(event, data={}, modes={})
        case ev.VersionsKept():  # those are the user's uncommitted work
            return ev.Ignored()
        case ev.LeftOut():
            return ev.LeftOut(())
    return event


def _of_the_job(settings: StoredSettings) -> StoredSettings:
    kept = {name: value for name, value in settings.items() if name in (*_OF_THE_JOB, "limits_given")}
    for name in kept.keys() & MODEL_SETTINGS:
        if isinstance(kept[name], list):
            kept[name] = [choice for choice in kept[name] if not _is_command(choice)]
        elif _is_command(kept[name]):
            kept[name] = None
    return kept


def _is_command(choice: object) -> bool:
    """Tell whether a model is an ACP agent, which would run with the importer's rights."""
    return str(choice).strip().startswith(agent_commands.PREFIX)


def _without_command(draft: ev.Draft) -> ev.Draft:
    if _is_command(draft.model):
        return replace(draft, model=None)
    return draft


def flags_left_behind(settings: Settings) -> list[str]:
    """Return the flags that whoever goes on with the run may have to give. An address or a path is not quoted."""
    flags = []
    for name in USER_SETTINGS:
        value = getattr(settings, name)
        if name in MODEL_SETTINGS and any(map(_is_command, value if isinstance(value, tuple) else [value])):
            flags.append(as_flags({name: f"{agent_commands.PREFIX}COMMAND"}))
        if name in (*_OF_THE_JOB, *_NOT_WORTH_NAMING) or value == Settings.model_fields[name].default:
            continue
        flags.append(as_flags({name: value if name in _SAFE_TO_QUOTE else True}))
    return flags


def settings_here(imported: Settings, config: Config) -> Settings:
    """Return the settings of a new run of this user's, with those of the imported job. The lower limit holds."""
    own = config.settings({})
    of_the_job: dict[str, Any] = {name: getattr(imported, name) for name in _OF_THE_JOB}
    for name in LIMITS:
        of_the_job[name] = min(of_the_job[name], getattr(own, name))
    limits_given = tuple(name for name in LIMITS if name in (*imported.limits_given, *own.limits_given))
    if not imported.checks:  # naming a check would turn them on again
        of_the_job |= dict.fromkeys(CHECK_COMMANDS, ())
    return config.settings(of_the_job).model_copy(update={"limits_given": limits_given})
