"""Named inputs in batches, and isolation of batches from in-place changes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import vsbench
from outside_methods import AcceptsAnyInputs, Listens, Multimodal
from vsbench.core.method import InputShape
from vsbench.datasets.demo import make_noise_example
from vsbench.training.batches import BatchLoader

CPU = torch.device("cpu")


def make_two_videos():
    inputs = [
        {"text": np.float32([1, 2]), "audio": np.float32([[3]])},
        {"text": np.float32([4, 5]), "audio": np.float32([[6], [7]])},
    ]
    return [
        replace(make_noise_example(n + 1, 3).video, inputs=video_inputs)
        for n, video_inputs in enumerate(inputs)
    ]


@pytest.mark.parametrize("cache_bytes", [0, 30, 10**9])
def test_inputs_are_padded_per_step_or_stacked_per_video(cache_bytes):
    batch = BatchLoader(make_two_videos(), (), CPU, cache_bytes)([0, 1])
    assert list(batch.inputs) == ["audio", "text"]
    assert batch.inputs["audio"].tolist() == [[[3], [0]], [[6], [7]]]
    assert batch.inputs["text"].tolist() == [[1, 2], [4, 5]]


@pytest.mark.parametrize("cache_bytes", [0, 10**9])
@pytest.mark.parametrize("indices", [[1], [0, 1]])
def test_changing_a_batch_changes_no_later_one(cache_bytes, indices):
    def list_tensors(batch):
        fields = [batch.features, batch.shots, *batch.inputs.values(), *batch.targets.values()]
        mask = [] if batch.mask is None else [batch.mask]
        return [*fields, *mask, batch.tensor(batch.videos[0].picks)]

    loader = BatchLoader(
        make_two_videos(), [{"score": np.ones(1)}, {"score": np.ones(2)}], CPU, cache_bytes
    )
    batch = loader(indices)
    before = [tensor.clone() for tensor in list_tensors(batch)]
    for tensor in list_tensors(batch):
        tensor.fill_(9)
    batch.targets.clear()
    batch.lengths.clear()
    batch.videos.clear()
    torch.testing.assert_close(list_tensors(loader(indices)), before)


@pytest.mark.parametrize("method", [Listens, Multimodal, AcceptsAnyInputs])
def test_the_conformance_suite_supplies_inputs(method):
    checks = vsbench.check_method(method).set_index("check")
    assert set(checks["result"]) == {"passed"}
    assert checks["detail"].get("more inputs") == (
        "audio, text" if method is AcceptsAnyInputs else None
    )


def test_the_suite_catches_a_method_that_cannot_take_the_inputs_it_claims():
    class LacksInputLayers(AcceptsAnyInputs):
        def build(self, width):
            network = super().build(width)
            network.maps = nn.ModuleDict()
            return network

    with pytest.raises(vsbench.TrialsFailed, match=r"fails: more inputs\.$"):
        vsbench.check_method(LacksInputLayers)


def test_the_profile_counts_the_layers_for_declared_inputs():
    class DeclaresShapes(Multimodal):
        usual_shapes = {"text": InputShape(300, per_step=True)}

    table = vsbench.profile(DeclaresShapes, 5, width=10).set_index("metric")["value"]
    assert table["params"] == (10 + 1) + (10 + 1) + (300 + 1)
    assert table["gflops"] == pytest.approx(2 * 5 * (10 + 10 + 300) / 1e9)
