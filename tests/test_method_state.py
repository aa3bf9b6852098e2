"""A method's attributes return to the selected epoch, and survive a resume."""

from collections import defaultdict, deque
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch.optim.swa_utils import AveragedModel

from outside_methods import Network
from test_recipes import VALIDATION, VIDEOS, make_context, train, train_with_interruption  # noqa: F401
from vsbench.core.method import TrainingContext


class Averaged(Network):
    def build(self, width):
        network = super().build(width)
        self.average = self.create_average(network)
        return network

    def create_average(self, network):
        return AveragedModel(network)

    def update_average(self):
        self.average.update_parameters(self.network)

    def predict_with_average(self, batch):
        return self.average.eval()(batch)

    def loss(self, output, batch):
        if self.network.training:
            self.update_average()
        return super().loss(output, batch)

    def scores(self, output, batch):
        return self.predict_with_average(batch)


class AveragedInDict(Averaged):
    def create_average(self, network):
        return {name: tensor.clone() for name, tensor in network.state_dict().items()}

    def update_average(self):
        for name, tensor in self.network.state_dict().items():
            self.average[name] = self.average[name].lerp(tensor, 0.3)

    def predict_with_average(self, batch):
        return torch.func.functional_call(self.network, self.average, (batch,))


class AveragedInList(Averaged):
    def create_average(self, network):
        return [AveragedModel(network), deepcopy(network)]

    def update_average(self):
        self.average[0].update_parameters(self.network)

    def predict_with_average(self, batch):
        return self.average[0].eval()(batch)


class Counting(Network):
    """Its predictions depend on each kind of container."""

    def build(self, width):
        self.visits, self.recent, self.keys = defaultdict(int), deque(maxlen=2), set()
        self.total, self.generator, self.mode = np.zeros(1), np.random.default_rng(0), "a"
        return super().build(width)

    def loss(self, output, batch):
        if self.network.training:
            steps = batch.lengths[0]
            self.visits[steps] += 1
            self.recent.append(self.generator.random())
            self.keys.add((steps, self.visits[steps]))
            self.total += sum(self.recent)
            self.mode += "a"
        return super().loss(output, batch)

    def scores(self, output, batch):
        return output * (self.total[0] + sum(self.visits.values()) + len(self.keys | {*self.mode}))


METHODS = [Averaged, AveragedInDict, AveragedInList, Counting]


def predict(method):
    return np.concatenate(method.predict_many(VIDEOS))


@pytest.mark.parametrize("cls", METHODS)
def test_the_test_predictions_are_those_that_the_selected_epoch_gave(cls):
    predictions_by_epoch = []

    def prefer_second_epoch(predictions):
        predictions_by_epoch.append(np.concatenate(predictions))
        return float(len(predictions_by_epoch) == 2)

    method, _ = train(cls, TrainingContext(VIDEOS, prefer_second_epoch, VALIDATION))
    assert np.array_equal(predict(method), predictions_by_epoch[1])
    assert not np.allclose(predictions_by_epoch[1], predictions_by_epoch[-1])


@pytest.mark.parametrize("cls", METHODS)
def test_a_resumed_trial_predicts_as_an_uninterrupted_one(cls, train_with_interruption):  # noqa: F811
    resumed, _ = train_with_interruption(cls)
    assert np.array_equal(predict(resumed), predict(train(cls, make_context())[0]))
