"""The GPU's logic without a GPU: fake tensors know their device, shape and type, but no values."""

import re
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

import vsbench
from gpu_report import format_report
from method_loading import load_method
from outside_methods import Multimodal, Network
from test_methods import NETWORKS
from test_recipes import Scheduled
from vsbench.core.method import Runtime, TrainingContext
from vsbench.datasets.demo import make_noise_example
from vsbench.datasets.synthetic_inputs import add_synthetic_inputs, get_synthetic_shapes
from vsbench.training import hardware
from vsbench.training.batches import BatchLoader
from vsbench.training.cuda_graphs import CudaRecorder, GraphCache
from vsbench.training.losses import sum_loss_terms
from vsbench.training.optimizers import Optimizers
from vsbench.training.passes import split_into_passes
from vsbench.training.trainer import Trainer
from vsbench_baselines.layers import common

WIDTH = 32


def create_method_and_examples(reference, runtime):
    """Return the method, not yet set up, and two videos of different lengths for it."""
    method = load_method(reference, {}, demo=True).create(runtime)
    method.input_shapes = get_synthetic_shapes(
        type(method), 6, include_extra_inputs=method.takes_any_inputs
    )
    examples = [make_noise_example(steps, WIDTH) for steps in (70, 81)]
    return method, [add_synthetic_inputs(example, method.input_shapes) for example in examples]


def replace_tensors(network, convert, recurse=True):
    """Replace `Module.to`, which swaps tensors in place and cannot do so with fake ones."""
    for layer in network.modules():
        for name, weight in list(layer.named_parameters(recurse=False)):
            setattr(layer, name, nn.Parameter(convert(weight.detach())))
        for name, buffer in list(layer.named_buffers(recurse=False)):
            setattr(layer, name, convert(buffer))
    return network


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    monkeypatch.setattr(FakeTensorMode, "avoid_device_init", True)
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)  # its LSTM asks the driver
    monkeypatch.setattr(nn.Module, "_apply", replace_tensors)
    common._build_sinusoid_table.cache_clear()
    yield
    common._build_sinusoid_table.cache_clear()


def compute_losses_on_fake_gpu(reference):
    method, examples = create_method_and_examples(reference, Runtime(0, "cuda:0", "bf16"))
    targets = [method.targets(example) for example in examples]
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        method.set_up(WIDTH)
        loader = BatchLoader(
            [example.video for example in examples], targets, method.device, cache_bytes=10**9
        )
        batches = [loader(group) for group in split_into_passes(method, loader, [0, 1])]
        return [sum_loss_terms(method.loss(method.forward(batch), batch)) for batch in batches]


def update_on_meta(reference):
    method, examples = create_method_and_examples(reference, Runtime(0, "meta", "fp32", "plain"))
    method.set_up(WIDTH)
    trainer = Trainer(method, examples, TrainingContext())
    trainer.update([0, 1])
    return trainer


@pytest.mark.usefixtures("fake_gpu")
@pytest.mark.parametrize("method", [*NETWORKS, Multimodal])
def test_forward_and_loss_stay_on_the_gpu_and_the_loss_is_float32(method):
    actual = {
        (str(loss.device), loss.dtype, loss.ndim) for loss in compute_losses_on_fake_gpu(method)
    }
    assert actual == {("cuda:0", torch.float32, 0)}


@pytest.mark.parametrize("method", [*NETWORKS, Multimodal])
def test_a_whole_update_needs_no_value_from_the_device(method):
    [optimizer] = update_on_meta(method).optimizers.by_name.values()
    moments = [v for state in optimizer.state.values() for k, v in state.items() if k != "step"]
    assert {moment.device.type for moment in moments} == {"meta"}


class LeavesATensorOnTheCpu(Network):
    def loss(self, output, batch):
        return (output[0, :, 0] * torch.arange(batch.lengths[0])).mean()


class SynchronizesWithHost(Network):
    def loss(self, output, batch):
        return output.mean() / output.max().item()


@pytest.mark.usefixtures("fake_gpu")
def test_these_checks_catch_planted_faults():
    with pytest.raises(RuntimeError, match=r"cuda:0.*cpu"):
        compute_losses_on_fake_gpu(LeavesATensorOnTheCpu)
    with pytest.raises(RuntimeError, match="cannot be called on meta"):
        update_on_meta(SynchronizesWithHost)


@pytest.mark.usefixtures("fake_gpu")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_cudnn_gets_recurrent_layers_in_float32_and_no_attention(kind):
    observed = {}

    class Recurrent(kind):
        def forward(self, x):
            observed["recurrent"] = x.dtype, torch.is_autocast_enabled("cuda")
            return x

    class Probe(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.entry, self.recurrent = nn.Linear(width, 8), Recurrent(8, 8)

        def forward(self, batch):
            x = self.entry(batch.features)
            observed["linear"], observed["attention"] = (
                x.dtype,
                torch.backends.cuda.cudnn_sdp_enabled(),
            )
            return self.recurrent(x)[..., 0]

    class Probed(Network):
        def build(self, width):
            return Probe(width)

    compute_losses_on_fake_gpu(Probed)
    expected = {"linear": torch.bfloat16, "recurrent": (torch.float32, False), "attention": False}
    assert observed == expected
    assert torch.backends.cuda.cudnn_sdp_enabled()


def create_optimizers(reference):
    method = create_method_and_examples(reference, Runtime())[0]
    method.set_up(WIDTH)
    return Optimizers(method, updates=12)


def test_a_recorded_update_sees_the_rate_change():
    optimizers = create_optimizers(Network)
    assert optimizers.make_capturable(torch.device("cpu"))
    recorded_rate = optimizers.by_name["network"].param_groups[0]["lr"]
    optimizers.scale_rates(0.5)
    assert recorded_rate.item() == pytest.approx(0.01)


@pytest.mark.parametrize("method", [Scheduled, "sl-module"], ids=["a scheduler", "SGD"])
def test_an_update_is_not_recorded_if_a_graph_would_freeze_its_rate(method):
    assert not create_optimizers(method).make_capturable(torch.device("cpu"))


@pytest.mark.parametrize("saved_with_graphs", [False, True])
def test_a_checkpoint_takes_the_capture_settings_of_the_device_it_resumes_on(saved_with_graphs):
    saved, resumed = create_optimizers(Network), create_optimizers(Network)
    (saved if saved_with_graphs else resumed).make_capturable(torch.device("cpu"))
    saved.scale_rates(0.5)
    resumed.load_state_dict(saved.state_dict())
    [group] = resumed.by_name["network"].param_groups
    assert group["capturable"] == torch.is_tensor(group["lr"]) == (not saved_with_graphs)
    assert float(group["lr"]) == pytest.approx(0.01)


def test_after_a_failed_capture_execution_continues_on_the_previous_stream(monkeypatch):
    streams = ["default"]

    @contextmanager
    def fail_capture(graph, pool, stream):
        """Mimic `torch.cuda.graph`, which ends the capture before it restores the stream."""
        streams.append(stream)
        yield
        raise RuntimeError("operation failed due to a previous error during capture")

    mocks = {
        "graph": fail_capture,
        "graph_pool_handle": object,
        "CUDAGraph": object,
        "Stream": lambda: "capture",
        "current_stream": lambda: streams[-1],
        "set_stream": streams.append,
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    monkeypatch.setattr(CudaRecorder, "warm_up", lambda self, function: function())
    graphs = GraphCache(CudaRecorder())
    assert [graphs.run("video", torch.cuda.current_stream) for _ in range(3)] == ["default"] * 3


def test_the_gpu_report_lists_failures_and_milliseconds_by_engine():
    benchmarks = [
        SimpleNamespace(
            name=f"{function_name}[vasnet-{engine}]",
            params={"name": "vasnet", "engine": engine},
            stats=SimpleNamespace(median=seconds),
        )
        for function_name, engine, seconds in [
            ("test_gpu_epoch", "plain", 0.25),
            ("test_gpu_epoch", "tuned", 0.05),
            ("test_gpu_inference", "graphs", 0.002),
        ]
    ]
    test_ids = {"passed": ["a", "b"], "failed": ["c"], "error": []}
    report = " ".join(format_report({"GPU": "Example"}, test_ids, benchmarks).split())
    header, tests, epochs, latencies = report.split("##")
    assert "GPU: Example" in header
    assert "2 passed, 1 failed, 0 error. - Failed: `c`" in tests
    assert "| vasnet | 250.00 | 50.00 |" in epochs
    assert "| vasnet | 2.00 |" in latencies


@pytest.fixture
def mock_gpus(monkeypatch):
    """A function that mocks GPUs with the given compute capabilities."""
    hardware.warn_once.cache_clear()

    def configure_gpus(*gpus, driver=True, built_for=("sm_75", "sm_80", "sm_90", "compute_100")):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: driver)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: gpus[index])
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: list(built_for))

    return configure_gpus


@pytest.mark.parametrize(
    ("capability", "driver", "reason"),
    [((8, 0), False, "driver may be too old"), ((6, 1), True, "no kernels for.*sm_61")],
)
def test_a_gpu_that_torch_cannot_use(mock_gpus, caplog, capability, driver, reason):
    mock_gpus(capability, driver=driver)
    assert hardware.resolve_devices("auto") == hardware.resolve_devices("auto") == ["cpu"]
    [note] = caplog.messages
    assert re.match(f"Using the CPU.*{reason}", note)
    for choice in ("cuda", "cuda:0"):
        with pytest.raises(vsbench.InputError, match=reason):
            hardware.resolve_devices(choice)


def test_only_the_usable_gpus_are_chosen(mock_gpus):
    mock_gpus((7, 0), (7, 5), (8, 9), (12, 0))
    assert hardware.resolve_devices("auto") == ["cuda:1", "cuda:2", "cuda:3"]
    mock_gpus((12, 0), (9, 0), built_for=["sm_90a"])
    assert hardware.resolve_devices("cuda") == ["cuda:1"]
    mock_gpus((9, 4), built_for=["gfx942"])
    assert hardware.resolve_devices("auto") == ["cuda:0"]


def test_mps_is_refused_in_plain_words(get_cli_error):
    assert "not supported" in get_cli_error(
        "run", "--method", "vasnet", "--demo", "--device", "mps"
    )
