"""A cheap method that misbehaves in the fold that tests video_1, while a file `mood` says how."""

import os
import signal
import time
from pathlib import Path

import numpy as np

import vsbench


class Moody(vsbench.Method):
    class Config(vsbench.Method.Config):
        power: float = 1.0

    def fit(self, examples):
        print("chatter")
        with Path("fits").open("a") as log:
            log.write(f"{os.getpid()}\n")
        self.weights = sum(each.gtscore @ each.video.features for each in examples)
        self.weights += np.random.random(len(self.weights))

    def predict(self, video):
        mood = Path("mood").read_text() if video.key == "video_1" and Path("mood").exists() else ""
        if mood == "raise":
            raise ValueError("in a bad mood")
        if mood == "memory":
            np.empty(2**58, np.uint8)
        if mood == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if mood == "hang":
            Path("hanging").write_text(os.environ.get("SLURM_JOB_ID", "here"))
            time.sleep(120)
        return np.abs(video.features @ self.weights) ** self.config.power * (
            np.nan if mood == "nan" else 1
        )
