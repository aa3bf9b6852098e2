import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import vsbench
from conftest import get_values
from method_loading import load_method
from test_methods import NETWORKS
from vsbench.core.method import Runtime
from vsbench.core.settings import Settings
from vsbench.profiling.measure import measure_costs
from vsbench.profiling.operations import count_flops, load_fvcore_counter
from vsbench.profiling.resources import measure_working_bytes
from vsbench.reports.costs import build_profile_report
from vsbench.store.profiles import Profile, ProfileConditions

X = torch.randn(1, 320, 1024)


@pytest.mark.parametrize(
    ("build_layer", "gmacs"),
    [
        (lambda: nn.Linear(1024, 1024), 0.336),
        (
            lambda: (
                lambda x: nn.functional.scaled_dot_product_attention(
                    *[x.view(1, 320, 8, 128).transpose(1, 2)] * 3
                )
            ),
            0.210,
        ),
        (lambda: nn.TransformerEncoderLayer(1024, 8, 2048, batch_first=True).eval(), 2.894),
        (lambda: nn.LSTM(1024, 256, batch_first=True, bidirectional=True), 0.839),
    ],
)
def test_the_counter_matches_the_hand_counts(build_layer, gmacs):
    layer = build_layer()
    assert count_flops(lambda: layer(X)) / 2e9 == pytest.approx(gmacs, abs=0.0006)


def test_hybridhit_counts_what_the_paper_leaves_out(cli, monkeypatch):
    """Latency and memory are stubbed, since each would take another pass of 325 GFLOPs."""
    monkeypatch.setattr("vsbench.profiling.measure.measure_latencies_ms", lambda *_: np.ones(1))
    monkeypatch.setattr("vsbench.profiling.measure.measure_working_bytes", lambda *_: 0)
    monkeypatch.setattr("vsbench.training.pretrained._download_weights", None)
    table = cli("profile", "--method", "hybridhit-unet", "--frames", 1294, "--format", "csv").table
    costs = get_values(table, "metric")
    assert costs["params"] == 105_546_753
    assert costs["gflops_fvcore"] == pytest.approx(251.80, abs=0.005)  # as under torch 2.14.1
    projections = 8 * ((2 * 1294 + 130) * 768**2 + 647 * 256**2 + 323 * 512**2) / 1e9
    paper_gflops = 238.29
    assert costs["gflops_fvcore"] - projections == pytest.approx(paper_gflops, rel=0.002)
    assert 315 < costs["gflops"] < 335
    attention = 4 * (14 * 1294**2 * 768 + 647**2 * 256 + 323**2 * 512 + 130**2 * 768) / 1e9
    assert costs["gflops"] - costs["gflops_fvcore"] == pytest.approx(attention, rel=0.01)
    assert "scaled_dot_product_attention" in table["fvcore_missed"][0]
    assert table["torch"][0] == torch.__version__
    assert {path.suffix for path in Path("reports").iterdir()} >= {".csv", ".tex", ".pdf", ".png"}


@pytest.mark.parametrize("name", NETWORKS)
def test_fvcore_can_trace_every_network(name):
    [(costs, missed)] = measure_costs(load_method(name, {}, demo=True), Runtime(), 32, [40])
    assert "gflops_fvcore" in costs, missed


def test_a_counter_that_cannot_be_imported_is_an_error(get_cli_error, monkeypatch):
    monkeypatch.setitem(sys.modules, "fvcore.nn", None)
    message = get_cli_error("profile", "--method", "vasnet", "--demo", "--frames", 20)
    assert "Cannot import fvcore's FLOP counter" in message
    assert not list(Path().rglob("*.csv"))


def test_loading_fvcore_leaves_torch_unchanged():
    script = getattr(torch.jit, "script", None)
    assert load_fvcore_counter().__name__ == "FlopCountAnalysis"
    assert getattr(torch.jit, "script", None) is script


def test_latencies_of_different_devices_are_plotted_in_separate_figures():
    profiles = [
        Profile(
            ProfileConditions("vasnet", Settings(), "real", 1024, 293, device, "bf16"),
            "2.16",
            "",
            {"latency_ms": latency_ms},
        )
        for device, latency_ms in [("CPU", 9.0), ("GPU", 1.0)]
    ]
    plotted = {
        figure.name: [point.y for point in figure.draw.keywords["points"]]
        for figure in build_profile_report(profiles).figures
    }
    assert plotted == {"cost": [9.0], "cost-2": [1.0]}


def test_working_memory_is_the_peak_and_not_the_sum():
    def allocate():
        for _ in range(3):
            torch.ones(10**6).add(1)

    assert measure_working_bytes(allocate, torch.device("cpu")) == pytest.approx(8e6, rel=0.01)


def test_a_dataset_gives_the_lengths_and_the_leaderboard_gains_costs(demo):
    table = vsbench.profile(["vslstm", "ridge"], demo=True, datasets="summe")
    steps = sorted(example.video.n_steps for example in demo["summe"].values())
    assert sorted(table["frames"].unique()) == [steps[0], steps[7], steps[-1]]
    vsbench.run(["vslstm", "ridge"], demo=True, targets="summe", epochs=1, folds=2)
    report = vsbench.leaderboard()
    assert {"Parameters", "GFLOPs", "Latency (ms)"} <= set(report.tables[0].header)
    assert Path("reports/demo-leaderboard-cost-1.pdf").exists()


def test_a_method_that_keeps_its_training_videos_is_measured_with_as_many_as_in_a_tvsum_fold():
    class StoresTrainingVideos(vsbench.Method):
        def fit(self, examples):
            self.subjects = np.array([example.video.features.mean(0) for example in examples])

        def predict(self, video):
            return abs(video.features @ self.subjects.T).max(1)

    assert (
        get_values(vsbench.profile(StoresTrainingVideos, 10, width=8), "metric")["params"] == 40 * 8
    )
