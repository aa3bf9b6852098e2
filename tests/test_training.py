"""The engines against each other, and all of the CUDA path that a CPU can run."""

import numpy as np
import pytest
import torch

from method_loading import load_method
from test_run import NETWORK
from vsbench.core.method import Runtime, TrainingContext
from vsbench.training import trainer as trainer_module
from vsbench.training.optimizers import Optimizers
from vsbench.training.trainer import Trainer


def train_and_predict(name, demo, context=None, runtime=None, **overrides):
    method = load_method(name, {"epochs": 4} | overrides, demo=True).create(runtime)
    examples = list(demo["tvsum"].values())
    history = method.train(examples[:6], context or TrainingContext())
    return np.concatenate(
        method.predict_many([example.video for example in examples[6:9]])
    ), history


def test_scores_stay_float32_under_bf16_even_for_an_outside_network(demo):
    scores, _ = train_and_predict(NETWORK, demo, runtime=Runtime(precision="bf16"))
    assert len(np.unique(scores)) > 0.98 * len(scores)


@pytest.mark.parametrize("name", ["vasnet", "dsnet-af", "vslstm"])
def test_without_dropout_the_tuned_engine_trains_as_the_plain_one(demo, name):
    overrides = {} if name == "vslstm" else {"dropout": 0}
    histories = [
        train_and_predict(name, demo, None, Runtime(engine=engine), **overrides)[1]
        for engine in ("plain", "tuned")
    ]
    plain, tuned = ([row["train_loss"] for row in history.epochs] for history in histories)
    assert tuned == pytest.approx(plain, rel=1e-3)


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("cache_bytes", [20_000, 10**9])
def test_resident_data_changes_nothing(demo, monkeypatch, batch_size, cache_bytes):
    streamed, _ = train_and_predict("vasnet", demo, batch_size=batch_size)
    monkeypatch.setattr(trainer_module, "get_device_cache_bytes", lambda device: cache_bytes)
    assert np.array_equal(train_and_predict("vasnet", demo, batch_size=batch_size)[0], streamed)


class FakeRecorder:
    """Stands in for CUDA graphs: a replay runs the same function that was recorded."""

    def __init__(self, fails):
        self.fails, self.recorded = fails, 0

    def warm_up(self, step):
        return step()

    def record(self, step):
        self.recorded += 1
        if self.fails:
            raise RuntimeError("operation not permitted when stream is capturing")
        return step


@pytest.mark.parametrize(("fails", "recorded"), [(False, 6), (True, 1)])
def test_each_video_is_recorded_once_and_a_network_that_cannot_be_still_trains(
    demo, monkeypatch, fails, recorded
):
    eager, recorder = train_and_predict("vasnet", demo)[0], FakeRecorder(fails)
    monkeypatch.setattr(trainer_module, "get_device_cache_bytes", lambda device: 10**9)
    monkeypatch.setattr(trainer_module, "create_recorder", lambda recipe: recorder)
    monkeypatch.setattr(Optimizers, "make_capturable", lambda self, device: True)
    assert np.array_equal(train_and_predict("vasnet", demo)[0], eager)
    assert recorder.recorded == recorded


@pytest.mark.parametrize(
    "name",
    [
        "hybridhit-unet",
        "ga",
        "dsnet-af",
        "dsnet-ab",
        "vasnet",
        "csta",
        "pgl-sum",
        "savs-net",
        "fcsn",
        "sl-module",
    ],
)
def test_a_step_never_synchronizes_with_the_host(demo, name):
    method = load_method(name, {}, demo=True).create(Runtime(engine="plain"))
    method.set_up(32)
    trainer = Trainer(method, list(demo["tvsum"].values())[:4], TrainingContext())
    trainer.optimizers.step = lambda recompute: None  # unfused, it counts its steps on the host
    with torch.profiler.profile() as profile:
        trainer.update(list(range(min(method.config.batch_size, 4))))
    called = {event.name for event in profile.events() if not is_nested_call(event)}
    assert "aten::linear" in called
    assert not called & {
        "aten::item",
        "aten::is_nonzero",
        "aten::nonzero",
        "aten::masked_select",
        "aten::index",
    }


def is_nested_call(event):
    """Return whether another operator called `event`. A GPU kernel may make other calls."""
    return event.cpu_parent is not None and event.cpu_parent.name.startswith("aten::")


def test_the_learning_rate_falls_on_a_validation_plateau():
    method = load_method("hybridhit-unet", {}).create()
    history = [{"validation_loss": loss} for loss in [3, 2, *[2.5] * 21]]
    assert [method.lr_factor(history[:n]) for n in (0, 11, 12, 21, 22)] == [1, 1, 0.5, 0.5, 0.25]
