"""How the events of a review change the state."""

from l2mac_tui.journal import events as ev
from l2mac_tui.journal.state.review import Batch
from l2mac_tui.journal.state.run_state import State


def change_review(state: State, event: ev.Event) -> None:
    review = state.review
    if isinstance(event, ev.FixingChosen):
        review.is_on = True
        review.fix = event.fix
        review.fix_rounds = 0
        return

    if review.batch:  # each of the other events ends the batch in hand
        state.position.end_agent()
    match event:
        case ev.ReviewAsked():
            review.begin_round(event, state.seq, state.fixed())
        case ev.BatchBegan():
            review.batch = Batch(event.requirements, state.seq, review.files_version)
        case ev.Reviewed():
            review.end_batch(event)
            if not state.unjudged():
                review.scope = ()
        case ev.ReviewStopped():
            if not state.current and not state.planning:
                state.position.halt = None
            review.stop()
