"""Methods as a user would write them, some with deliberate faults."""

import numpy as np
from torch import nn

import vsbench


class Scorer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(width, 16), nn.Dropout(0.2), nn.Linear(16, 1), nn.Sigmoid()
        )

    def forward(self, batch):
        return self.layers(batch.features)


class Network(vsbench.TorchMethod):
    demo = {"epochs": 6, "lr": 0.02}

    def build(self, width):
        return Scorer(width)


class Diverging(Network):
    def loss(self, output, batch):
        return output.sum() * np.nan


class Logits(vsbench.Method):
    def predict(self, video):
        return video.features[:, 0] - 5


class Unseeded(vsbench.Method):
    def predict(self, video):
        return np.random.default_rng().random(video.n_steps)


class Fusion(nn.Module):
    """Adds a map of each input to a map of the features."""

    def __init__(self, width, shapes):
        super().__init__()
        self.shapes, self.visual = shapes, nn.Linear(width, 1)
        self.maps = nn.ModuleDict({name: nn.Linear(s.width, 1) for name, s in shapes.items()})

    def forward(self, batch):
        logits = self.visual(batch.features)
        for name, values in batch.inputs.items():
            mapped = self.maps[name](values)
            logits = logits + (mapped if self.shapes[name].per_step else mapped[:, None])
        return logits.sigmoid()


class Multimodal(Network):
    inputs = ("text", "flow")
    masks_padding = True

    def build(self, width):
        return Fusion(width, self.input_shapes)


class AcceptsAnyInputs(Multimodal):
    inputs = ()
    takes_any_inputs = True


class Listens(vsbench.Method):
    inputs = ("audio",)

    def predict(self, video):
        return np.linalg.norm(video.inputs["audio"], axis=1)


class OmitsState(vsbench.Method):
    """Learns a list, which the default `state` leaves out."""

    directions = ()

    def fit(self, examples):
        self.directions = [example.gtscore @ example.video.features for example in examples]

    def predict(self, video):
        return 1 + sum((np.abs(video.features @ d) for d in self.directions), video.picks * 0.0)
