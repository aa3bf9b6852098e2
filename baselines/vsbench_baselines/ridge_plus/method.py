"""Training `ridge-plus`, predicting with it, and its stored form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from operator import add

import numpy as np
from pydantic import PositiveInt
from scipy.stats import rankdata

from vsbench import Example, Method, Video
from vsbench_baselines.ridge_plus.cross_validation import HeldOutVideo, select_hyperparameters
from vsbench_baselines.ridge_plus.regression import RegressionSums, Topics, compute_topic_weights
from vsbench_baselines.ridge_plus.smoothing import Smoothing, average_similar_steps
from vsbench_baselines.ridge_plus.streams import compute_subject, extract_streams

INNER_FOLDS = 5
MAX_HELD_OUT_VIDEOS = 500  # videos that are predicted to choose the settings
SOFTPLUS_SCALE = 0.2  # below this fraction of the labels' mean, scores curve away from zero
RANK_DEVIATION = 12**-0.5  # of ranks spread evenly over an interval of length 1


@dataclass(frozen=True)
class StreamModel:
    weights: np.ndarray
    """Topics × width, already multiplied by the stream's blend weight."""
    focus: float


class RidgePlus(Method):
    fidelity = "Ours. It chooses its settings by cross-validation within the training videos."
    takes_any_inputs = True
    fine_tunes = False
    trains_on_validation = True

    class Config(Method.Config):
        topics: PositiveInt = 100
        """The maximum number of topics. The weights' size is proportional to it."""
        videos: PositiveInt = 2000
        """The maximum number of training videos. A larger set is sampled at random."""

    def fit(self, examples: Sequence[Example]) -> None:
        examples = [*examples, *self.validation]  # there is no epoch to select
        order = np.random.default_rng(self.runtime.seed).permutation(len(examples))
        examples = [examples[index] for index in order[: self.config.videos]]
        topic_examples = examples[: self.config.topics]
        self.topics = Topics.from_subjects(
            np.stack([compute_subject(example.video) for example in topic_examples])
        )

        sums, held_out = self._accumulate_sums(examples)
        hyperparameters = select_hyperparameters(sums, held_out)
        self.smoothing = hyperparameters.smoothing
        self.level = float(np.mean([example.importance.mean() for example in examples]))
        # From the scale of ranks back to that of the labels.
        scale = float(np.mean([example.importance.std() for example in examples])) / RANK_DEVIATION
        self.models = {}
        for name, settings in hyperparameters.streams.items():
            total = reduce(add, sums[name])
            weights = scale * hyperparameters.blend[name] * total.solve(settings.penalty)
            self.models[name] = StreamModel(np.ascontiguousarray(weights), settings.focus)
            self.sizes = total.sizes

    def _accumulate_sums(
        self, examples: Sequence[Example]
    ) -> tuple[dict[str, list[RegressionSums]], list[HeldOutVideo]]:
        """Return each stream's sums per inner fold, and the held-out videos, in a single pass."""
        fold_count, topics = min(INNER_FOLDS, len(examples)), len(self.topics.directions)
        sums = {
            name: [RegressionSums.create_empty(stream.shape[1], topics) for _ in range(fold_count)]
            for name, stream in extract_streams(examples[0].video).items()
        }
        held_out = []
        for index, example in enumerate(examples):
            video, target, fold = (
                example.video,
                compute_centred_ranks(example.importance),
                index % fold_count,
            )
            cosines = self.topics.compute_cosines(compute_subject(video))
            for name, stream in extract_streams(video).items():
                sums[name][fold].add_video(stream, target, topic=int(cosines.argmax()))
            if index < MAX_HELD_OUT_VIDEOS:
                held_out.append(HeldOutVideo(video, target, cosines, fold))
        return sums, held_out

    def predict(self, video: Video) -> np.ndarray:
        cosines, streams = (
            self.topics.compute_cosines(compute_subject(video)),
            extract_streams(video),
        )
        centred_scores = np.zeros(video.n_steps)
        for name, model in sorted(self.models.items()):
            topic_weights = compute_topic_weights(cosines, self.sizes, model.focus)
            centred_scores += streams[name] @ (topic_weights @ model.weights)
        centred_scores = self.smoothing.apply(
            centred_scores, average_similar_steps(centred_scores, video), video
        )
        # The knapsack needs positive scores. A softplus, unlike clipping, creates no ties.
        softplus_scale = SOFTPLUS_SCALE * (self.level or 1)
        return softplus_scale * np.logaddexp(0, (self.level + centred_scores) / softplus_scale)

    def state(self) -> dict[str, np.ndarray]:
        state = {"level": self.level, "sizes": self.sizes}
        state |= asdict(self.topics) | asdict(self.smoothing)
        for name, model in self.models.items():
            state |= {f"weights/{name}": model.weights, f"focus/{name}": model.focus}
        return {name: np.asarray(values) for name, values in state.items()}

    def restore(self, state: Mapping[str, np.ndarray], width: int) -> None:
        self.level, self.sizes = state["level"].item(), state["sizes"]
        self.topics = Topics(state["centre"], state["directions"])
        self.smoothing = Smoothing(state["sharing"].item(), state["seconds"].item())
        names = [key.removeprefix("focus/") for key in state if key.startswith("focus/")]
        self.models = {
            name: StreamModel(state[f"weights/{name}"], state[f"focus/{name}"].item())
            for name in names
        }


def compute_centred_ranks(importance: np.ndarray) -> np.ndarray:
    """Return the ranks of `importance`, scaled to ±0.5 with mean 0. Ties get their mean rank."""
    return ((rankdata(importance) - 0.5) / len(importance) - 0.5).astype(np.float32)
