"""The part of the state that adds up tokens and money."""

from dataclasses import dataclass, field

from l2mac_tui.journal.records import Usage

_NOTHING = Usage()


@dataclass(slots=True)
class Spending:
    total: Usage = field(default_factory=Usage)
    by_job: dict[str, Usage] = field(default_factory=dict)  # by instruction, or by role for an agent with none
    by_model: dict[str, Usage] = field(default_factory=dict)  # by the model's label
    by_job_and_model: dict[str, dict[str, Usage]] = field(default_factory=dict)

    def add(self, usage: Usage, job: str, model: str) -> None:
        self.total += usage
        self.by_job[job] = self.by_job.get(job, _NOTHING) + usage
        self.by_model[model] = self.by_model.get(model, _NOTHING) + usage
        of_job = self.by_job_and_model.setdefault(job, {})
        of_job[model] = of_job.get(model, _NOTHING) + usage
