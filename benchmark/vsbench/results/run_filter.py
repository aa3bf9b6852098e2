"""The filter that selects the runs that a command reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from vsbench.core.run_key import RunKey
from vsbench.core.signature import UNSTATED
from vsbench.datasets import catalog


@dataclass(frozen=True)
class RunFilter:
    """`key in run_filter` tests a run's key. An empty field matches every run."""

    targets: Sequence[str] = ()
    protocols: Sequence[str] = ()
    rule: str | None = None
    """The epoch selection rule. A run that states none matches any rule."""
    only_synthetic: bool = False

    @cached_property
    def datasets(self) -> list[str]:
        """`targets`, normalized to the dataset names in run keys."""
        return [catalog.normalize_dataset_name(target) for target in self.targets]

    def __contains__(self, run: RunKey) -> bool:
        return (
            (not self.targets or run.dataset in self.datasets)
            and (not self.protocols or run.protocol in self.protocols)
            and (self.rule is None or run.signature.rule in (self.rule, UNSTATED))
            and (run.signature.is_synthetic or not self.only_synthetic)
        )
