from dataclasses import replace

import numpy as np
import pytest
import torch

import vsbench
from conftest import ROOT, get_values, require_pretrained_weights
from method_loading import add_inputs, create_with_input_shapes, get_class, load_method
from vsbench.datasets.demo import make_noise_example
from vsbench.methods.loader import get_entry_points
from vsbench.training.batches import collate
from vsbench_baselines.dr_dsn import compute_rewards
from vsbench_baselines.dsnet import anchor_based, base
from vsbench_baselines.hybridhit.network import compute_shot_means
from vsbench_baselines.layers.classification import build_balanced_targets, compute_focal_loss
from vsbench_baselines.layers.temporal import Convolution, Packing

NAMES = sorted(get_entry_points())
NETWORKS = [name for name in NAMES if issubclass(get_class(name), vsbench.TorchMethod)]
CPU = torch.device("cpu")


def create_untrained(name, width, demo=False, **overrides):
    method = create_with_input_shapes(
        load_method(name, get_class(name).untrained | overrides, demo)
    )
    method.set_up(width)
    return method


@pytest.mark.parametrize("name", NAMES)
def test_every_method_conforms(name):
    checks = vsbench.check_method(name)
    assert (checks["result"] == "passed").sum() == len(checks) - (not get_class(name).learns)


@pytest.mark.parametrize(
    ("name", "check"), [("Logits", "non-negative"), ("Unseeded", "repeatable")]
)
def test_the_suite_catches_a_bad_method(cli, name, check):
    table = cli(
        "methods", "check", f"{ROOT / 'tests/outside_methods.py'}:{name}", "--format", "csv", code=1
    ).table
    assert table[table["check"].str.contains(check)]["result"].item() == "failed"


def test_each_supervised_method_but_ga_beats_random_on_the_demo_data():
    names = [name for name in [*NETWORKS, "ridge"] if name not in ("ga", "dr-dsn", "ca-sum")]
    scores = vsbench.run(
        names, demo=True, protocol="transfer", targets="tvsum", datasets=["summe", "tvsum"]
    )
    means = get_values(vsbench.means(scores), "method", "metric").unstack()
    margins = (means.loc[names] - means.loc["random"])[["kendall", "f1"]]
    assert (margins > [0.15, 5]).all(axis=None), margins.to_string()


def test_dr_dsn_learns_to_raise_its_reward_without_labels(demo):
    videos = [example.video for example in demo["tvsum"].values()]

    def measure_reward(**overrides):
        method = load_method("dr-dsn", {"length_penalty": 0.01} | overrides, demo=True).create()
        method.fit([vsbench.Example(video) for video in videos[:13]])
        picks = (
            torch.tensor(video_scores).expand(200, -1).bernoulli()
            for video_scores in method.predict_many(videos[13:])
        )
        pairs = zip(videos[13:], picks, strict=True)
        return np.mean(
            [compute_rewards(torch.tensor(v.features), picked).mean() for v, picked in pairs]
        )

    assert measure_reward() > measure_reward(epochs=1, lr=1e-9) + 0.002


def test_the_list_has_every_method_and_hybridhit_has_the_papers_size(cli):
    table = cli("methods", "--format", "csv").table.set_index("method")
    assert len(table) == len(NAMES) >= 20
    assert table["fidelity"].all()
    assert table["value"]["hybridhit-unet"] == 105_546_753
    assert "gamma=2.0" in table["config"]["hybridhit-unet"]


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_runs_at_full_size_and_any_length(name):
    method = create_untrained(name, 1024)
    examples = add_inputs(
        method, [make_noise_example(steps, 1024) for steps in (1, 2, 7, 64, 1294)]
    )
    scores = method.predict_many([example.video for example in examples])
    assert [len(video_scores) for video_scores in scores] == [1, 2, 7, 64, 1294]
    assert all(
        video_scores.dtype == np.float32 and ((video_scores >= 0) & (video_scores <= 1)).all()
        for video_scores in scores
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_any_feature_width(name):
    method = create_untrained(name, 3, demo=True)
    [example] = add_inputs(method, [make_noise_example(9, 3)])
    assert method.predict(example.video).shape == (9,)


# The loss of a2summ couples a batch's videos, so test_authors.py checks its padded batches.
@pytest.mark.parametrize(
    "name", [name for name in NETWORKS if get_class(name).masks_padding and name != "a2summ"]
)
@pytest.mark.parametrize("training", [False, True])
def test_padding_changes_no_output_and_no_loss(name, training):
    method = create_untrained(name, 12, demo=True, dropout=0)
    method.network.train(training)
    examples = [make_noise_example(steps, 12) for steps in (1, 2, 7, 30, 33)]
    videos, targets = [example.video for example in examples], list(map(method.targets, examples))
    batch = collate(videos, targets, CPU)
    output = method.forward(batch)
    if training and method.whole_batches:  # BatchNorm sees all the videos, but must not see padding
        batch.features[~batch.mask] = 99
        assert torch.equal(method.forward(batch), output)
        return
    single_batches = [
        collate([video], [target], CPU) for video, target in zip(videos, targets, strict=True)
    ]
    for row, single in zip(output, single_batches, strict=True):
        assert torch.allclose(row[: single.lengths[0]], method.forward(single)[0], atol=1e-5)
    losses = [method.loss(method.forward(single), single) for single in single_batches]
    assert method.loss(output, batch).item() == pytest.approx(
        torch.stack(losses).mean().item(), abs=1e-5
    )


def test_hybridhits_encoder_is_timms_pretrained_vit():
    import timm

    require_pretrained_weights("vit_base_patch16_224")
    method = load_method("hybridhit-unet", {}).create()
    method.set_up(16, pretrained=True)
    vit, x = (
        timm.create_model("vit_base_patch16_224", pretrained=True).eval(),
        torch.randn(1, 9, 768),
    )
    angles = np.arange(9)[:, None] / 10_000 ** (np.arange(0, 768, 2) / 768)
    positions = torch.tensor(
        np.dstack([np.sin(angles), np.cos(angles)]).reshape(9, 768), dtype=torch.float32
    )
    assert torch.allclose(
        method.network.vit.eval()(x), vit.norm(vit.blocks(x + positions)), atol=1e-3
    )


def test_csta_takes_googlenet_from_a_file_and_refuses_other_weights():
    from torchvision.models import GoogLeNet

    weights = GoogLeNet(init_weights=False).state_dict()
    torch.save(weights, "googlenet.pth")
    method = load_method("csta", {"weights_file": "googlenet.pth"}).create()
    method.set_up(8, pretrained=True)
    assert torch.equal(method.network.cnn.conv1.conv.weight, weights["conv1.conv.weight"])
    torch.save({"other": torch.ones(1)}, "googlenet.pth")
    with pytest.raises(vsbench.InputError, match="not those of googlenet"):
        method.set_up(8, pretrained=True)


@pytest.mark.parametrize("name", ["savs-net", "fcsn"])
def test_the_config_and_not_the_file_decides_a_two_class_target(name):
    def get_positive_steps(example, **config):
        targets = load_method(name, config).create().targets(example)
        return np.flatnonzero(targets["positive"]).tolist()

    # Ten shots of ten steps, of which the budget holds one.
    without_summary = replace(
        make_noise_example(100, 4), gtscore=np.float32(np.arange(100) // 10 == 3)
    )
    with_summary = replace(without_summary, gtsummary=np.arange(100) == 77)
    assert (
        get_positive_steps(without_summary)
        == get_positive_steps(with_summary)
        == list(range(30, 40))
    )
    assert get_positive_steps(with_summary, target="gtsummary") == [77]
    with pytest.raises(vsbench.InputError, match="has no gtsummary"):
        get_positive_steps(without_summary, target="gtsummary")


def test_shot_means_and_the_shot_without_steps():
    x = torch.tensor([[1.0], [3.0], [8.0]])
    assert compute_shot_means(x, torch.tensor([0, 0, 2]), 3).flatten().tolist() == [2, 4, 8]


def test_the_weighted_focal_loss_by_hand():
    positive, p = np.array([True, False, False, False]), np.array([0.8, 0.4, 0.1, 0.5])
    loss = compute_focal_loss(torch.logit(torch.tensor(p)), torch.tensor(positive), 2).numpy()
    true_class_probability = np.array([0.8, 0.6, 0.9, 0.5])
    assert loss == pytest.approx(
        -((1 - true_class_probability) ** 2) * np.log(true_class_probability)
    )
    assert build_balanced_targets(positive)["weight"] == pytest.approx([2, 2 / 3, 2 / 3, 2 / 3])


def test_packed_convolution_and_pooling_equal_torchs_on_each_video():
    lengths, layer, x = [1, 4, 7], Convolution(3, 5), torch.randn(12, 3)
    packing, linear = Packing(lengths, CPU), layer.layers[0]
    kernel = linear.weight.view(5, 3, 3).transpose(1, 2)
    convolved = [
        torch.conv1d(video.T, kernel, linear.bias, padding=1) for video in x.split(lengths)
    ]
    pooled = torch.cat([torch.max_pool1d(video, 2, ceil_mode=True).T for video in convolved])
    assert torch.allclose(packing.max_pool(layer(x, packing)), pooled, atol=1e-6)


def test_dsnets_windows_are_average_pooling():
    x = torch.randn(21, 2)
    pooled = [torch.avg_pool1d(x.T, width, 1, width // 2).T[:-1] for width in anchor_based.WIDTHS]
    assert torch.allclose(anchor_based._compute_window_means(x), torch.stack(pooled, 1), atol=1e-6)


def test_dsnets_suppression_by_hand():
    confidence = np.array([0.9, 0.8, 0.7, 0.6], np.float32)
    starts, ends = (
        np.array([0, 1, 5, 3]),
        np.array([4, 5, 5, 7]),
    )  # the second overlaps, the third is empty
    assert base.compute_step_scores(confidence, starts, ends, 0.5, 8) == pytest.approx(
        [0.9] * 4 + [0.6] * 3 + [0]
    )


def test_ridge_equals_least_squares_with_a_penalty():
    examples = [make_noise_example(30, 5, seed) for seed in range(3)]
    method = load_method("ridge", {"penalty": 0.1}).create()
    method.fit(examples)
    x = np.vstack([video_scores.video.features for video_scores in examples])
    y = np.concatenate(
        [video_scores.gtscore - video_scores.gtscore.mean() for video_scores in examples]
    )
    expected = np.linalg.lstsq(np.vstack([x - x.mean(0), 0.1**0.5 * np.eye(5)]), np.pad(y, (0, 5)))[
        0
    ]
    assert method.weights == pytest.approx(expected, abs=1e-4)
