"""Works out which recipe holds now. Agents can only add to the user's, so none can change what judges it."""

from collections.abc import Iterable, Sequence

from l2mac_tui.config.recipe import NO_RECIPE, RECIPE_FILE, Recipe, parse_recipe
from l2mac_tui.environment.active_recipe import NO_ACTIVE_RECIPE, ActiveRecipe
from l2mac_tui.environment.programs import programs_for
from l2mac_tui.errors import Halt, Refusal
from l2mac_tui.evaluator.choice import runs_code
from l2mac_tui.journal.events import RecipeAccepted
from l2mac_tui.journal.state.commits import CommitRecord
from l2mac_tui.journal.state.run_state import State
from l2mac_tui.store.file_store import FileStore
from l2mac_tui.store.records import Entry
from l2mac_tui.store.worktree import disk
from l2mac_tui.text import decoded, fingerprint, unix_lines


def active_recipe(state: State, store: FileStore, text_now: str | None = None) -> ActiveRecipe:
    """Return the recipe for the store's last commit, or for a file that holds `text_now`. Use the store's thread."""
    if not runs_code(state.start.domain, state.settings):
        return NO_ACTIVE_RECIPE
    if state.setup.began and state.setup.tried is not None:
        keys = parse_recipe(state.setup.tried)
        return ActiveRecipe(keys, programs_for(keys), is_by_agent=True)

    if text_now is None:
        text_now = _text_of(store, store.files.get(RECIPE_FILE))
    changes = _changes_by_agents(state)
    users_text = _text_before(store, changes, text_now)
    try:
        users = parse_recipe(users_text)
        keys = parse_recipe(text_in_force(users_text, state.setup.accepted))
    except Refusal as refusal:
        raise Halt("checks", f"{refusal} Fix that, then resume.") from refusal
    if keys is NO_RECIPE and not changes:
        return ActiveRecipe(is_by_agent=bool(state.setup.began))
    if not changes:
        follows_work = bool(state.history.work())
        return ActiveRecipe(keys, programs_for(keys), is_by_agent=bool(state.setup.began), follows_work=follows_work)

    current = state.current
    own_changes = [record for record in changes if current and record.commit.label.instruction == current.id]
    at_start, _ = _parse_if_valid(_text_before(store, own_changes, text_now))
    now, error = _parse_if_valid(text_now)
    if error:
        now = at_start
    keys = _with_additions(keys, users, at_start, now)
    known = (*keys.check, *keys.also_check, *users.check, *users.also_check)
    added_checks = _new([*at_start.check, *at_start.also_check, *now.check, *now.also_check], known)
    return ActiveRecipe(keys, programs_for(keys), added_checks, error, is_by_agent=True, follows_work=True)


def users_text_of(state: State, store: FileStore) -> str:
    """Return the text of l2mac.toml as the user last had it."""
    return _text_before(store, _changes_by_agents(state), _text_of(store, store.files.get(RECIPE_FILE)))


def text_in_force(users_text: str, accepted: RecipeAccepted | None) -> str:
    """Return the setup agent's recipe, unless the user has changed their own since."""
    if accepted and accepted.replaces == fingerprint(users_text):
        return accepted.text
    return users_text


def as_text(recipe: ActiveRecipe) -> str:
    """Write the recipe out, with all that agents have added."""
    import tomlkit  # at the top of the file, it would delay the first frame

    keys = recipe.keys.model_copy(update={"also_check": (*recipe.keys.also_check, *recipe.added_checks)})
    return tomlkit.dumps(keys.model_dump(exclude_defaults=True))


def _with_additions(keys: Recipe, users: Recipe, at_start: Recipe, now: Recipe) -> Recipe:
    """Add what agents have put into the user's file. A variable can steer a check, so it waits for the next agent."""
    new_services = {name: service for name, service in now.services.items() if name not in keys.services}
    additions: dict[str, object] = {
        "services": keys.services | new_services,
        "env": at_start.env | keys.env,
    }
    for name in ("packages", "install", "format", "allow_host"):
        in_force = getattr(keys, name)
        additions[name] = (*in_force, *_new(getattr(now, name), (*in_force, *getattr(users, name))))
    return keys.model_copy(update=additions)


def _new(items: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    return tuple(item for item in dict.fromkeys(items) if item not in known)


def _parse_if_valid(text: str) -> tuple[Recipe, str]:
    """Return the recipe, or else an empty one and the error."""
    try:
        return parse_recipe(text), ""
    except Refusal as refusal:
        return NO_RECIPE, str(refusal)


def _changes_by_agents(state: State) -> list[CommitRecord]:
    """Return the commits that have changed the file since the user last did."""
    changes: list[CommitRecord] = []
    for record in state.history.commits:
        commit = record.commit
        for change in commit.changes:
            if change.path != RECIPE_FILE or record.abandoned or commit.label.origin == "rollback":
                continue
            if commit.label.origin == "user":
                changes = []
            else:
                changes.append(record)
    return changes


def _text_before(store: FileStore, changes: Sequence[CommitRecord], text_now: str) -> str:
    if not changes:
        return text_now
    first = changes[0]
    entry, _ = store.objects.between(first.parent, first.commit.hash).get(RECIPE_FILE, (None, None))
    return _text_of(store, entry)


def _text_of(store: FileStore, entry: Entry | None) -> str:
    """Read the file from git. What is on disk may be an agent's change that could not be committed."""
    if entry is None or entry.mode == disk.LINK:
        return ""
    return unix_lines(decoded(store.objects.read(entry.blob)))
