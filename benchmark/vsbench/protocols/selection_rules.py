"""The rules that select the reported epoch. Only `test-peak` reads the test videos' labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.scoring_rules import ScoringRules
from vsbench.core.video import Example
from vsbench.datasets import catalog
from vsbench.metrics.evaluator import Evaluator
from vsbench.options.groups import LAST, TEST_PEAK, VALIDATION, SelectionOptions
from vsbench.summary.conventions import get_convention

# On a few videos F1 is mostly noise, and it depends on the budget; τ has neither problem.
# Papers that report the best test epoch select it by F1.
DEFAULT_CRITERIA = {VALIDATION: "kendall", TEST_PEAK: "f1"}


@dataclass(frozen=True)
class SelectionRule:
    rule: str = VALIDATION
    criterion: str | None = None
    """The metric that the selected epoch maximises."""
    budget: float | None = None
    convention: str | None = None

    @classmethod
    def from_options(cls, options: SelectionOptions, rules: ScoringRules) -> "SelectionRule":
        if options.select == LAST:
            return cls(LAST)
        criterion = options.select_by or DEFAULT_CRITERIA[options.select]
        if criterion == "kendall":
            return cls(options.select, criterion)
        convention = get_convention(options.convention or rules.convention)
        return cls(options.select, criterion, options.budget, convention.name)

    def __str__(self) -> str:
        text = self.rule
        if self.criterion != DEFAULT_CRITERIA.get(self.rule):
            text += f"/{self.criterion}"
        if self.budget:
            text += f"@{self.budget}"
        return text

    def validate_examples(self, examples: Sequence[Example]) -> None:
        """Raise an InputError if the criterion cannot be computed for one of `examples`."""
        if not self.criterion:
            return
        for example in examples:
            evaluator = self._make_evaluator(example)
            if cause := evaluator.describe_missing_data(self.criterion, [example]):
                raise InputError(
                    f"The epoch cannot be chosen by {self.criterion}: {cause}. "
                    "Change --select-by, or use --select last."
                )

    def compute_mean_criterion(
        self, examples: Sequence[Example], predictions: Sequence[Array]
    ) -> float:
        """Return the mean of the criterion over `examples`, given one prediction for each."""
        pairs = zip(examples, predictions, strict=True)
        return float(
            np.mean(
                [self.compute_criterion(example, [prediction]) for example, prediction in pairs]
            )
        )

    def compute_criterion(self, example: Example, predictions: Sequence[Array]) -> Array:
        """Return the criterion for each of several `predictions` of one video."""
        values = self._make_evaluator(example).evaluate_batch(example, predictions)
        return values[str(self.criterion)]

    def _make_evaluator(self, example: Example) -> Evaluator:
        # τ is against gtscore here, because every training dataset has it.
        rules = ScoringRules(catalog.get_entry(example.video.dataset).rules.f1, "gtscore")
        return Evaluator.from_rules(rules, self.budget or 1, self.convention, [str(self.criterion)])
