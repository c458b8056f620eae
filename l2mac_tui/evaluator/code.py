"""The evaluator for software."""

from l2mac_tui.evaluator.base import Evaluator
from l2mac_tui.evaluator.checks.lint import lint_one


class CodeEvaluator(Evaluator):
    checks_projects = True

    async def errors_in(self, path: str, data: bytes) -> list[str]:
        return await lint_one(path, data)
