"""Single networks on synthetic inputs: `Method.predict` for `tox -e bench`, and CUDA passes.

Those, for `tox -e gpu`, time the trainer's epoch and the forward pass without the harness.
These record times and check results. No time is ever asserted.
"""

import numpy as np
import pytest
import torch

from method_loading import add_inputs, create_with_input_shapes, get_class, load_method
from test_methods import NETWORKS
from vsbench.core.method import Runtime, TrainingContext
from vsbench.datasets.demo import make_noise_example
from vsbench.training.batches import collate
from vsbench.training.cuda_graphs import GraphCache, create_recorder
from vsbench.training.hardware import resolve_precision
from vsbench.training.trainer import Trainer

ENGINES = ["plain", "tuned"]


def create_method(name, device, engine):
    """Use stock torch in float32 for the `plain` engine, and otherwise bf16 where it is native."""
    precision = "fp32" if engine == "plain" else resolve_precision("auto", device)
    method = create_with_input_shapes(
        load_method(name, get_class(name).untrained), Runtime(0, device, precision, engine)
    )
    method.set_up(1024)
    return method


def time_inference(benchmark, method, steps, rounds=5):
    [example] = add_inputs(method, [make_noise_example(steps, 1024)])
    batch = collate([example.video], [], method.device)
    graphs = GraphCache(create_recorder(method))
    method.network.eval()

    @torch.no_grad()
    def infer():
        return method.scores(graphs.run("video", lambda: method.forward(batch)), batch).cpu()

    assert benchmark.pedantic(infer, rounds=rounds, warmup_rounds=2).shape == (1, steps)


@pytest.mark.parametrize("steps", [64, 1294])
@pytest.mark.parametrize("name", NETWORKS)
def test_inference(benchmark, name, steps):
    method = create_method(name, "cpu", "tuned")
    [example] = add_inputs(method, [make_noise_example(steps, 1024)])
    scores = benchmark.pedantic(method.predict, (example.video,), rounds=5, warmup_rounds=2)
    assert len(scores) == steps


@pytest.mark.cuda
@pytest.mark.parametrize("engine", [*ENGINES, "graphs"])
@pytest.mark.parametrize("name", NETWORKS)
def test_gpu_epoch(benchmark, tvsum_sized_examples, name, engine):
    """Train on 32 videos and validate on 8. The warm-up rounds upload and capture them."""
    method = create_gpu_method(name, engine)
    examples = add_inputs(method, tvsum_sized_examples)
    validation = examples[2::5]
    training = [example for index, example in enumerate(examples) if index % 5 != 2]
    context = TrainingContext([example.video for example in validation], validation=validation)
    trainer = Trainer(method, training, context)
    warm_up_count = 3 if trainer.graphs.recorder else 1
    losses = benchmark.pedantic(
        lambda: trainer.train_epoch() | trainer.validate(), rounds=3, warmup_rounds=warm_up_count
    )
    assert np.isfinite([losses["train_loss"], losses["validation_loss"]]).all()


def create_gpu_method(name, engine):
    if engine == "graphs" and not get_class(name).capturable:
        pytest.skip("the network is not capturable")
    return create_method(name, "cuda:0", engine)


@pytest.fixture(scope="module")
def tvsum_sized_examples():
    lengths = np.geomspace(167, 1294, 40).astype(int).tolist()
    return [make_noise_example(steps, 1024, seed) for seed, steps in enumerate(lengths)]


@pytest.mark.cuda
@pytest.mark.parametrize("engine", [*ENGINES, "graphs"])
@pytest.mark.parametrize("name", NETWORKS)
def test_gpu_inference(benchmark, name, engine):
    time_inference(benchmark, create_gpu_method(name, engine), 293, rounds=30)
