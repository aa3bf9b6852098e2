"""Each network against what its authors' code gave for the same seeded weights and inputs.

`fixtures/authors.json` names the repository and commit of each record. Their code ran on a CPU in
float32, with dropout off.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import torch

import vsbench
from conftest import ROOT
from method_loading import get_class, load_method
from seeded import (
    make_seeded_episodes,
    make_seeded_example,
    make_seeded_noise,
    make_seeded_transcript,
    seed_weights,
)
from vsbench.core.method import Runtime
from vsbench.methods.loader import get_entry_points
from vsbench.training.batches import collate
from vsbench.training.losses import sum_loss_terms
from vsbench_baselines.dr_dsn import compute_rewards
from vsbench_baselines.summdiff.diffusion import Corruption

WIDTH = 1024
TOLERANCE = 1e-5


@dataclass(frozen=True)
class AuthorsRecord:
    repository: str
    commit: str
    scores: dict[str, list[float]]
    """By the video's number of steps."""
    method: str
    config: dict[str, object] = field(default_factory=dict)
    inputs: Sequence[str] = ()
    loss: float | None = None
    """Of the longest of those videos."""
    gradient_norm: float | None = None
    """Of that loss, over all parameters."""
    rewards: Sequence[float] = ()
    batch_losses: dict[str, float] = field(default_factory=dict)
    """The loss terms of a padded batch."""
    batch_gradient_norm: float | None = None

    def create_seeded_method(self, engine="tuned"):
        overrides = get_class(self.method).untrained | self.config
        method = load_method(self.method, overrides).create(Runtime(engine=engine))
        method.input_shapes = dict.fromkeys(self.inputs, vsbench.InputShape(WIDTH, per_step=True))
        method.set_up(WIDTH)
        seed_weights(method.network)
        return method


RECORDS = {
    name: AuthorsRecord(**{"method": name} | fields)
    for name, fields in json.loads((ROOT / "tests/fixtures/authors.json").read_text()).items()
}


def test_every_method_that_claims_to_be_checked_has_a_record():
    claimed = {name for name in get_entry_points() if "checked against" in get_class(name).fidelity}
    assert claimed == {record.method for record in RECORDS.values()}


@pytest.mark.parametrize("name", RECORDS)
def test_scores_equal_the_authors(name):
    """SummDiff's code was given our sampling noise, and zeros as its null video."""
    record = RECORDS[name]
    method = record.create_seeded_method()
    for steps, expected in record.scores.items():
        scores = method.predict(make_seeded_example(int(steps), WIDTH, record.inputs).video)
        assert np.std(expected) > 1000 * TOLERANCE, "nearly constant scores would prove nothing"
        assert scores == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize(
    "name", [name for name, record in RECORDS.items() if record.loss is not None]
)
def test_targets_loss_and_gradient_equal_the_authors(name, monkeypatch):
    record = RECORDS[name]
    method, steps = record.create_seeded_method(), max(map(int, record.scores))
    method.network.train()
    for layer in method.network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.eval()
    # What is random was fixed on both sides: DSNet takes the first candidates for its negative
    # anchors, and SummDiff has one time and one noise.
    monkeypatch.setattr(torch, "rand", lambda size, device: torch.arange(size) / size)
    corruption = Corruption(np.array([400]), make_seeded_noise(steps), withheld=np.array([False]))
    monkeypatch.setattr(Corruption, "draw", lambda videos, unconditioned: corruption)

    example = make_seeded_example(steps, WIDTH, record.inputs)
    batch = collate([example.video], [method.targets(example)], torch.device("cpu"))
    loss = sum_loss_terms(method.loss(method.forward(batch), batch))
    assert loss.item() == pytest.approx(record.loss, abs=TOLERANCE)
    assert compute_gradient_norm(loss, method) == pytest.approx(record.gradient_norm, rel=1e-4)


def compute_gradient_norm(loss, method):
    loss.backward()
    gradients = [
        parameter.grad for parameter in method.network.parameters() if parameter.grad is not None
    ]
    return torch.cat([gradient.flatten() for gradient in gradients]).double().norm().item()


@pytest.mark.parametrize("engine", ["plain", "tuned"])
def test_a2summs_losses_equal_the_authors_for_a_padded_batch_with_timed_text(engine):
    record = RECORDS["a2summ"]
    method, examples = record.create_seeded_method(engine), []
    method.network.eval()
    for steps in (70, 130, 52):
        example = make_seeded_example(steps, WIDTH)
        inputs = {"text": make_seeded_transcript(steps, WIDTH, sentence_steps=2)}
        examples.append(replace(example, video=replace(example.video, inputs=inputs)))
    videos, targets = [example.video for example in examples], list(map(method.targets, examples))
    batch = collate(videos, targets, torch.device("cpu"))
    terms = method.loss(method.forward(batch), batch)
    actual = {name: term.item() for name, term in terms.items()}
    assert actual == pytest.approx(record.batch_losses, abs=TOLERANCE)
    norm = compute_gradient_norm(sum_loss_terms(terms), method)
    assert norm == pytest.approx(record.batch_gradient_norm, rel=1e-4)


def test_dr_dsns_rewards_equal_the_authors():
    features = torch.nn.functional.normalize(torch.tensor(make_seeded_example(70).video.features))
    actual = compute_rewards(features, torch.tensor(make_seeded_episodes(70)))
    assert actual.tolist() == pytest.approx(RECORDS["dr-dsn"].rewards, abs=TOLERANCE)
