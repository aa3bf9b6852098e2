"""A cluster's settings, which have a separate file since they never change a result."""

from pathlib import Path

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from vsbench.io.toml_models import StrictModel, read_toml_model


class ClusterSettings(StrictModel):
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    minutes: PositiveInt = 240
    cpus: PositiveInt = 1
    gpus: NonNegativeInt = 0
    memory_gb: PositiveFloat | None = None
    parallel: PositiveInt = 64
    """The most trials of one store that run at once, over all commands."""
    setup: list[str] = []
    """Shell lines to run first, such as `module load cuda`."""
    sbatch: dict[str, str | int] = {}
    """Any other options of sbatch."""

    @property
    def requests_gpus(self) -> bool:
        """Whether GPUs are requested, by `gpus` or by an sbatch option such as `gres`."""
        return self.gpus > 0 or any("gpu" in f"{key}={value}" for key, value in self.sbatch.items())


def read_cluster_settings(file: Path | None) -> ClusterSettings:
    return read_toml_model(file, ClusterSettings) if file else ClusterSettings()
