"""Chooses the evaluator for a domain."""

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.base import Evaluator
from l2mac_tui.evaluator.book import BookEvaluator
from l2mac_tui.evaluator.code import CodeEvaluator
from l2mac_tui.journal.records import Domain

_EVALUATORS = {"code": CodeEvaluator(), "book": BookEvaluator(), "none": Evaluator()}


def evaluator_of(domain: Domain) -> Evaluator:
    return _EVALUATORS[domain.evaluator]


def runs_code(domain: Domain, settings: Settings) -> bool:
    """Tell whether a run can start a process, and so needs a sandbox."""
    if domain.commands:
        return True
    if not settings.checks:
        return False
    if evaluator_of(domain).checks_projects:
        return True
    return bool(domain.checks or settings.check or settings.also_check or settings.final_check)
