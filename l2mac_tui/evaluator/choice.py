"""Which evaluator a domain has."""

from l2mac_tui.config.settings import Settings
from l2mac_tui.evaluator.base import Evaluator
from l2mac_tui.evaluator.book import BookEvaluator
from l2mac_tui.evaluator.code import CodeEvaluator
from l2mac_tui.journal.records import Domain

_EVALUATORS = {"code": CodeEvaluator(), "book": BookEvaluator(), "none": Evaluator()}


def evaluator_of(domain: Domain) -> Evaluator:
    return _EVALUATORS[domain.evaluator]


def runs_code(domain: Domain, settings: Settings) -> bool:
    """Whether a run can start a process, and so needs a sandbox."""
    has_checks = evaluator_of(domain).checks_projects or any(
        (domain.checks, settings.check, settings.also_check, settings.final_check)
    )
    return domain.commands or bool(settings.checks and has_checks)
