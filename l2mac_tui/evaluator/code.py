"""The evaluator for software."""

from l2mac_tui.evaluator.base import Evaluator


class CodeEvaluator(Evaluator):
    checks_projects = True

    def lints(self, path: str) -> bool:
        return path.endswith(".py")
