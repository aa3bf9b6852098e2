"""A method in a module of its own, since each worker imports the whole module."""

from pathlib import Path

import vsbench


class Counts(vsbench.Method):
    """Logs each `fit`: the dataset, and the number of videos seen before it."""

    seen = 0

    def fit(self, examples):
        with Path("fits").open("a") as file:
            print(examples[0].video.dataset, self.seen, file=file)
        self.seen += len(examples)

    def predict(self, video):
        return video.features[:, 0]
