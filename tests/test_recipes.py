"""Schedules, optimizers, steps of a method's own, and resuming each of them."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.optim.swa_utils import AveragedModel

import vsbench
from method_loading import add_inputs, create_with_input_shapes, load_method
from outside_methods import Network
from test_methods import NETWORKS
from vsbench.core.method import TrainingContext
from vsbench.datasets.demo import make_noise_example
from vsbench.training.checkpoint import Checkpoint

EXAMPLES = [make_noise_example(steps, 8) for steps in (70, 71, 72, 73, 74)]
TRAINING, VALIDATION = EXAMPLES[:3], EXAMPLES[3:]
VIDEOS = [example.video for example in VALIDATION]
EPOCHS, LR = 4, 0.02
UPDATES = EPOCHS * len(TRAINING)


def make_context(**options):
    """Return a context that selects the last epoch, so that the weights depend on all epochs."""
    calls = iter(range(options.pop("first_rating", 0), 100))
    return TrainingContext(VIDEOS, lambda scores: next(calls), VALIDATION, **options)


def train(reference, context=None, **config):
    method = create_with_input_shapes(
        load_method(reference, {"epochs": EPOCHS} | config, demo=True)
    )
    training, context = TRAINING, context or TrainingContext()
    if method.inputs:
        training, validation = add_inputs(method, TRAINING), add_inputs(method, VALIDATION)
        videos = [example.video for example in validation]
        context = replace(context, videos=videos, validation=validation)
    return method, method.train(training, context).epochs


def drop_times(history):
    return [{name: v for name, v in row.items() if name != "seconds"} for row in history]


@pytest.fixture
def train_with_interruption(monkeypatch):
    """Trains until the third epoch is done but not saved, and then again from the checkpoint."""
    monkeypatch.setattr(Checkpoint, "is_due", property(lambda self: self.path is not None))

    def interrupt(row):
        if row["epoch"] == 3:
            raise KeyboardInterrupt

    def run(reference, resumes_at=3, **config):
        saved, rows = Path("checkpoint"), []
        with pytest.raises(KeyboardInterrupt):
            train(reference, make_context(checkpoint=saved, report_epoch=interrupt), **config)
        context = make_context(
            first_rating=resumes_at - 1, checkpoint=saved, report_epoch=rows.append
        )
        method, history = train(reference, context, **config)
        assert rows == history[resumes_at - 1 :]
        return method, history

    return run


@pytest.fixture
def assert_exact_resume(train_with_interruption):
    def check(reference, resumes_at=3, **config):
        uninterrupted, expected = train(reference, make_context(), **config)
        resumed, history = train_with_interruption(reference, resumes_at, **config)
        assert drop_times(history) == drop_times(expected)
        np.testing.assert_equal(resumed.state(), uninterrupted.state())
        return history

    return check


@pytest.fixture
def rates():
    """The learning rate of each update that any optimizer makes."""
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    observed_rates = []
    with register_optimizer_step_pre_hook(
        lambda o, *_: observed_rates.append(o.param_groups[0]["lr"])
    ):
        yield observed_rates


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_resumes_exactly(assert_exact_resume, name):
    assert len(assert_exact_resume(name)) == EPOCHS


def build_warm_up_cosine_schedule(optimizer, updates):
    parts = [
        lr_scheduler.LambdaLR(optimizer, lambda update: update / 4),
        lr_scheduler.CosineAnnealingLR(optimizer, updates - 4),
    ]
    return lr_scheduler.SequentialLR(optimizer, parts, milestones=[4])


class Scheduled(Network):
    def lr_schedule(self, optimizer, updates):
        return build_warm_up_cosine_schedule(optimizer, updates)


class StepsItsScheduler(Network):
    def optimizer(self, parameters, **speed):
        optimizer = super().optimizer(parameters, **speed)
        self.scheduler = build_warm_up_cosine_schedule(optimizer, UPDATES)
        optimizer.register_step_post_hook(lambda *_: self.scheduler.step())
        return optimizer


class HidesItsScheduler(Network):
    def optimizer(self, parameters, **speed):
        optimizer = super().optimizer(parameters, **speed)
        scheduler = build_warm_up_cosine_schedule(optimizer, UPDATES)
        optimizer.register_step_post_hook(lambda *_: scheduler.step())
        return optimizer


@pytest.mark.parametrize(
    ("method", "resumes_at"), [(Scheduled, 3), (StepsItsScheduler, 3), (HidesItsScheduler, 1)]
)
def test_each_update_has_its_rate_under_warm_up_and_cosine_decay_across_an_interruption(
    train_with_interruption, rates, method, resumes_at
):
    expected = [LR * update / 4 for update in range(4)]
    expected += [LR * (1 + math.cos(math.pi * update / 8)) / 2 for update in range(8)]
    train_with_interruption(method, resumes_at)
    assert rates == pytest.approx(expected[:9] + expected[3 * (resumes_at - 1) :])


def test_a_factor_per_epoch_scales_each_groups_own_rate(train_with_interruption, rates):
    class Halving(Network):
        def optimizer(self, parameters, **speed):
            return torch.optim.SGD([{"params": parameters, "lr": 0.4}], lr=1, **speed)

        def lr_factor(self, history):
            return [0, 0.5, 1, 1][len(history)]

    train_with_interruption(Halving, batch_size=3)
    assert rates == [0, 0.2, 0.4, 0.4, 0.4]


def test_a_plateau_scheduler_is_stepped_by_epoch(train_with_interruption, rates):
    class ReducesOnPlateau(Network):
        def lr_schedule(self, optimizer, updates):  # no loss ever falls by this threshold
            return lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0, threshold=0.99)

    train_with_interruption(ReducesOnPlateau, batch_size=3)
    assert rates == [LR, LR, LR / 2, LR / 2, LR / 4]


class NeverStepsItsScheduler(Network):
    def optimizer(self, parameters, **speed):
        return build_warm_up_cosine_schedule(
            super().optimizer(parameters, **speed), UPDATES
        ).optimizer


class TwoSchedules(Scheduled):
    def lr_factor(self, history):
        return 0.5


class ReturnsNoLoss(Network):
    def training_step(self, batch, optimizers):
        pass


@pytest.mark.parametrize(
    ("method", "config", "message"),
    [
        (NeverStepsItsScheduler, {}, "no update at a learning rate above 0"),
        (TwoSchedules, {}, "both `lr_schedule` and `lr_factor`"),
        (ReturnsNoLoss, {}, "must return a loss"),
        (ReturnsNoLoss, {"batch_size": 2}, "would get padded batches"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(method, config, message):
    with pytest.raises(vsbench.InputError, match=message):
        train(method, **config)


@pytest.mark.parametrize("kind", ["RMSprop", "Adagrad", "NAdam", "Adafactor", "LBFGS"])
def test_any_torch_optimizer_learns_and_resumes(assert_exact_resume, kind):
    class Other(Network):
        def build(self, width):
            network = super().build(width)
            network.layers[1] = nn.Identity()  # no dropout, so that the loss is certain to fall
            return network

        def optimizer(self, parameters, **speed):
            return getattr(torch.optim, kind)(parameters, lr=0.01, **speed)

        def lr_schedule(self, optimizer, updates):
            return lr_scheduler.MultiStepLR(optimizer, [2, 3], 0.5)

    history = assert_exact_resume(Other, batch_size=3)
    assert history[-1]["train_loss"] < history[0]["train_loss"]


def test_named_terms_are_summed_and_kept_in_the_history():
    class Terms(Network):
        def loss(self, output, batch):
            return {"fit": super().loss(output, batch), "steps": torch.tensor(batch.lengths[0])}

    plain = train(Network, make_context(), batch_size=2)[1][-1]
    row = train(Terms, make_context(), batch_size=2)[1][-1]
    for loss, steps in {"train_loss": 71, "validation_loss": 73.5}.items():
        assert row[f"{loss}/fit"] == plain[loss]
        assert row[f"{loss}/steps"] == steps
        assert row[loss] == pytest.approx(plain[loss] + steps)


class Players(nn.Module):
    def __init__(self):
        super().__init__()
        self.x, self.y = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(2.0))

    def forward(self, batch):
        return batch.features[..., 0] * self.x**2


class Game(vsbench.TorchMethod):
    """The smallest GAN: one player lowers x·y, and then the other raises it."""

    def build(self, width):
        return Players()

    def targets(self, example):
        return {}

    def optimizers(self, **speed):
        return {
            "lowers": torch.optim.SGD([self.network.x], 0.1, momentum=0.5, **speed),
            "raises": torch.optim.SGD([self.network.y], 0.2, **speed),
        }

    def training_step(self, batch, optimizers):
        losses = {}
        for name, sign in (("lowers", 1), ("raises", -1)):
            optimizers[name].zero_grad()
            losses[name] = sign * self.network.x * self.network.y
            losses[name].backward()
            optimizers[name].step()
        return losses


@pytest.mark.parametrize("clip", [0, 0.5])
def test_a_step_of_the_methods_own_with_two_optimizers(train_with_interruption, clip):
    x, y, velocity, limit, products = 1.0, 2.0, 0.0, clip or np.inf, []
    for _ in range(UPDATES):
        products.append(x * y)
        velocity = 0.5 * velocity + np.clip(y, -limit, limit)
        x -= 0.1 * velocity
        y += 0.2 * np.clip(x, -limit, limit)
    method, history = train_with_interruption(Game, clip=clip)
    assert method.state() == pytest.approx({"x": x, "y": y}, abs=1e-4)
    assert history[-1]["train_loss/lowers"] == pytest.approx(np.mean(products[-3:]), abs=1e-4)
    assert "validation_loss" not in history[-1]


@pytest.mark.parametrize("made_late", [False, True])
def test_what_a_method_keeps_on_itself_resumes_too(assert_exact_resume, made_late):
    class HasAttributeState(Network):
        updates, level, teacher = 0, 0.0, None

        def initialise(self, network):
            self.gain = nn.Parameter(torch.ones(()))
            if not made_late:
                self.teacher = AveragedModel(network)

        def optimizer(self, parameters, **speed):
            return super().optimizer([*parameters, self.gain], **speed)

        def loss(self, output, batch):
            self.teacher = self.teacher or AveragedModel(self.network)
            self.teacher.eval().update_parameters(self.network)
            self.updates += 1
            self.level = self.level + output.detach().mean()
            teacher_output = self.teacher(batch).detach() * self.level / self.updates
            return (self.gain * output - teacher_output).square().mean()

    assert assert_exact_resume(HasAttributeState, resumes_at=1 if made_late else 3)


def test_a_state_that_cannot_be_saved_starts_over(assert_exact_resume):
    class HasUnserializableState(Network):
        def initialise(self, network):
            self.memory["seen"] = object()

    assert assert_exact_resume(HasUnserializableState, resumes_at=1)


def test_a_recipe_cannot_read_test_ratings_or_edit_the_history():
    class InspectsHistory(Network):
        def lr_factor(self, history):
            self.columns = {column for row in history for column in row}
            for row in history:
                row.clear()
            return 1.0

    assert "rating" in train(InspectsHistory, make_context())[0].columns
    method, history = train(InspectsHistory, replace(make_context(), validation=()))
    assert method.columns == {"epoch", "train_loss", "seconds"}
    assert [row["rating"] for row in history] == [0, 1, 2, 3]


class PicksAColumn(vsbench.Method):
    """Scores by the feature that does best on the validation videos."""

    column = fits = 0

    def fit(self, examples):
        self.fits += 1
        videos = [example.video for example in self.validation]
        ratings = [self.judge([abs(video.features[:, n]) for video in videos]) for n in range(8)]
        self.column = int(np.argmax(ratings))

    def predict(self, video):
        return abs(video.features[:, self.column])


def test_a_fit_of_the_methods_own_gets_the_validation_videos():
    def judge(scores):
        return float(np.array_equal(scores[1], VIDEOS[1].features[:, 5]))

    method = PicksAColumn()
    method.train(TRAINING, TrainingContext(VIDEOS, judge, VALIDATION))
    assert method.column == 5
    with pytest.raises(vsbench.InputError, match="holds out no validation videos"):
        method.train(TRAINING, TrainingContext(VIDEOS, judge))  # as under test-peak


def test_the_conformance_suite_tries_a_fit_with_and_without_validation_videos():
    with pytest.raises(vsbench.TrialsFailed) as failure:
        vsbench.check_method(PicksAColumn)
    checks = failure.value.result
    assert list(checks[checks["result"] == "passed"]["check"]) == ["trains with validation videos"]


def test_a_networks_own_fit_is_called_and_keeps_the_history():
    class FiltersExamples(Network):
        def fit(self, examples):
            self.held_out = len(self.validation)
            super().fit(examples[:1])

    method, history = train(FiltersExamples, make_context())
    expected = Network(method.config).train(TRAINING[:1], make_context()).epochs
    assert (method.held_out, drop_times(history)) == (2, drop_times(expected))


def test_a_plain_method_is_restored_before_it_is_fitted():
    method = PicksAColumn()
    method.train(TRAINING, make_context(start_from={"fits": np.array(7)}))
    assert method.fits == 8


def test_a_network_starts_from_a_given_state_and_leaves_it_unchanged():
    state = train(Network)[0].state()
    before = {name: values.copy() for name, values in state.items()}
    tuned = train(Network, TrainingContext(start_from=state), lr=1e-5)[0].state()
    np.testing.assert_equal(state, before)
    for name, values in tuned.items():  # Adam moves a weight by about the rate in each update
        assert 0 < np.abs(values - before[name]).max() < 2 * UPDATES * 1e-5
    with pytest.raises(vsbench.InputError, match=r"do not fit Network.*layers.0.weight"):
        Network().train([make_noise_example(9, 3)], TrainingContext(start_from=state))


def test_skipped_training_videos_are_counted_once(caplog):
    class FiltersExamples(Network):
        def targets(self, example):
            return super().targets(example) if example.video.n_steps == 70 else None

    for _ in range(2):
        FiltersExamples(FiltersExamples.Config(epochs=1)).train(TRAINING, TrainingContext())
    assert caplog.text.count("FiltersExamples skips 2 of 3 training videos") == 1
