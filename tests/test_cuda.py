"""The CUDA path. `tox -e gpu` runs these with the GPU benchmarks."""

import numpy as np
import pytest
import torch

import vsbench
from conftest import get_values
from method_loading import load_method
from test_methods import NETWORKS
from test_run import NETWORK
from test_training import train_and_predict
from vsbench.core.method import Runtime, TrainingContext
from vsbench.training.trainer import Trainer

pytestmark = pytest.mark.cuda
NO_DROPOUT = {
    "hybridhit-unet": {"unet_dropout": 0, "head_dropout": 0},
    "dsnet-af": {"dropout": 0},
    "vasnet": {"dropout": 0},
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_conforms_on_the_gpu(name):
    assert "failed" not in set(vsbench.check_method(name, device="cuda")["result"])


@pytest.mark.parametrize("name", NO_DROPOUT)
def test_graphs_train_as_eager_does(demo, caplog, name):
    runtimes = [Runtime(0, "cuda:0", "fp32", engine) for engine in ("tuned", "graphs")]
    histories = [
        train_and_predict(name, demo, None, runtime, **NO_DROPOUT[name])[1] for runtime in runtimes
    ]
    eager, replayed = ([row["train_loss"] for row in history.epochs] for history in histories)
    assert "cannot be captured" not in caplog.text
    assert replayed == pytest.approx(eager, rel=0.02)


def test_an_outside_network_trains_eagerly_under_the_graphs_engine(demo):
    assert np.isfinite(
        train_and_predict(NETWORK, demo, None, Runtime(0, "cuda:0", "bf16", "graphs"))[0]
    ).all()


@pytest.mark.parametrize("name", ["hybridhit-unet", "dsnet-af", "dsnet-ab", "vasnet"])
def test_no_step_waits_for_the_gpu(demo, name):
    method = load_method(name, {}, demo=True).create(Runtime(0, "cuda:0", "bf16"))
    method.set_up(32)
    trainer = Trainer(method, list(demo["tvsum"].values()), TrainingContext())
    trainer.train_epoch()
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update([0])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(trainer.training_loader.resident) == len(trainer.training_loader.videos)


def test_the_profile_names_the_gpu():
    table = vsbench.profile("dsnet-af", 293, device="cuda")
    assert set(table["device"]) == {torch.cuda.get_device_name(0)}
    assert get_values(table, "metric")["peak_memory_mb"] > 4 * 4.3
