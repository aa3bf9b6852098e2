"""Weights are kept only if they restore to the same predictions."""

from pathlib import Path

import numpy as np
import pytest

import vsbench
from outside_methods import Multimodal, OmitsState
from vsbench.core.method import InputShape, TrainingContext
from vsbench.datasets.demo import make_noise_example
from vsbench.datasets.synthetic_inputs import add_synthetic_inputs
from vsbench.inference.deployment_resolver import resolve_deployment
from vsbench.options.video_commands import SummarizeOptions
from vsbench.store.weights import (
    IncompleteStateError,
    Provenance,
    extract_verified_weights,
    load_weights,
)

PROVENANCE = Provenance("mine", {}, 4, "", None, True)


def test_kept_weights_remember_the_shapes_of_the_inputs():
    shapes = {"flow": InputShape(3, per_step=True), "text": InputShape(5, per_step=False)}
    example = add_synthetic_inputs(make_noise_example(9, 4), shapes)
    method, restored = Multimodal(Multimodal.Config(epochs=1)), Multimodal()
    method.train([example], TrainingContext())
    extract_verified_weights(method, PROVENANCE, [example.video]).save(Path("kept"))
    load_weights(Path("kept")).restore(restored)
    assert restored.input_shapes == shapes
    assert np.array_equal(restored.predict(example.video), method.predict(example.video))


class HasTinyScores(OmitsState):
    def predict(self, video):
        return super().predict(video) * 1e-12


class KeepsAnObject(vsbench.Method):
    def fit(self, examples):
        self.model = np.poly1d([1, 2])

    def predict(self, video):
        return self.model(video.features[:, 0])


class KeepsText(OmitsState):
    def state(self):
        return {"names": np.array(["a"])}


@pytest.mark.parametrize(
    ("cls", "fault"),
    [
        (OmitsState, "predicts other scores"),
        (HasTinyScores, "predicts other scores"),
        (KeepsAnObject, "no attribute 'model'"),
        (KeepsText, "it fails"),
    ],
)
def test_an_incomplete_state_is_detected(cls, fault):
    method, example = cls(), make_noise_example(9, 4)
    method.fit([example])
    with pytest.raises(IncompleteStateError, match=fault):
        extract_verified_weights(method, PROVENANCE, [example.video])


@pytest.mark.parametrize(("method", "files"), [(OmitsState, 0), ("ridge", 1)])
def test_a_second_deployment_predicts_as_the_first(demo, method, files):
    options = SummarizeOptions.from_keywords({"datasets": f"tvsum={demo['tvsum'].path}"})
    video = make_noise_example(9, 32).video
    first, second = (resolve_deployment(method, options) for _ in range(2))
    assert np.array_equal(first.predict(video), second.predict(video))
    assert len(list(Path("results").rglob("*.safetensors"))) == files


def test_a_run_refuses_to_keep_incomplete_weights(caplog):
    with pytest.raises(vsbench.TrialsFailed):
        vsbench.run(OmitsState, demo=True, targets="tvsum", folds=2, keep_weights=True)
    assert "Define `state` and `restore`" in caplog.text
    assert not list(Path("results").rglob("weights.safetensors"))


def test_weights_are_as_readable_as_the_rest_of_their_trial():
    vsbench.run("ridge", demo=True, targets="tvsum", folds=2, keep_weights=True)
    trial_directory = next(Path("results").rglob("weights.safetensors")).parent
    assert len({file.stat().st_mode for file in trial_directory.iterdir()}) == 1


def test_kept_weights_serve_only_the_code_that_trained_them(demo):
    def write_method(file, sign):
        Path(file).write_text(
            "from vsbench_baselines.ridge import Ridge\n"
            "class Model(Ridge):\n"
            "    def fit(self, examples):\n"
            "        super().fit(examples)\n"
            f"        self.weights *= {sign}\n"
        )
        return f"{file}:Model"

    def predict_differences(method):
        video = demo["tvsum"]["video_1"].video
        scores = resolve_deployment(method, SummarizeOptions.from_keywords({})).predict(video)
        return np.diff(scores)

    methods = [write_method("a.py", 1), write_method("b.py", 0)]
    for method in methods:
        vsbench.run(method, demo=True, targets="tvsum", folds=2, keep_weights=True)
    assert [predict_differences(method).any() for method in methods] == [True, False]
    with pytest.raises(vsbench.InputError, match="trained by other code"):
        predict_differences(write_method("a.py", -1))
