"""A configured method together with its weights, ready to score a new video."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from vsbench.core.arrays import Array
from vsbench.core.video import Example, Video
from vsbench.execution.method_inputs import InputCopier
from vsbench.inference.dataset_training import DatasetTraining
from vsbench.methods.configured_method import ConfiguredMethod
from vsbench.metrics.prediction_checks import validate_method_scores
from vsbench.options.video_commands import SummarizeOptions
from vsbench.store.trials import JOURNAL, open_store
from vsbench.store.weights import Provenance, load_weights
from vsbench.training.hardware import resolve_runtime


@dataclass(frozen=True)
class Deployment:
    """`provenance` is set before any training, so that mismatched features are rejected early."""

    method: ConfiguredMethod
    provenance: Provenance
    options: SummarizeOptions
    weights_path: Path | None = None
    """None for a method that needs no training."""
    training: DatasetTraining | None = None
    """With `--dataset`: the training that writes `weights_path`."""

    def predict(self, video: Video) -> Array:
        """Return the scores of `video`, after training the method if it has no weights yet.

        A user's method runs in a worker process.
        """
        return self.method.source.call(partial(self._load_and_predict, video))

    def _load_and_predict(self, video: Video) -> Array:
        runtime = resolve_runtime(self.method.traits.uses_device, self.options)
        store = open_store(self.options.results_directory)
        with (
            TemporaryDirectory() as directory,
            self.method.load(journal := Path(directory, JOURNAL), store.root) as loaded_method,
            redirect_stdout(sys.stderr),  # stdout is reserved for the table of clips
        ):
            instance = loaded_method.start(runtime)
            if self.training and not self.training.has_saved_weights:
                self.training.train(instance, self.provenance, journal)
            elif self.weights_path:
                load_weights(self.weights_path).restore(instance)
            [video_copy] = InputCopier(inputs=()).copy_videos([Example(video)])
            return validate_method_scores(instance.predict(video_copy), video)
