"""The options of the commands that read raw videos."""

from dataclasses import dataclass
from pathlib import Path

from vsbench.options import groups
from vsbench.options.declaration import declare_option
from vsbench.options.parsers import parse_boolean, parse_path, parse_positive_number, parse_text


@dataclass(frozen=True)
class BuildOptions(groups.VideoOptions):
    like: Path | None = declare_option(
        "--like", "FILE", "Keep this dataset's picks, shots and labels.", parse_path
    )
    fps: float | None = declare_option(
        "--fps", "F", "The frame rate of the directories of frames.", parse_positive_number
    )
    titles: Path | None = declare_option(
        "--titles", "FILE", "A JSON file with each video's title, to store and embed.", parse_path
    )
    captions: Path | None = declare_option(
        "--captions",
        "PATH",
        "Captions to store and embed: a JSON file, or a directory of JSON, SRT or WebVTT files.",
        parse_path,
    )
    text_model: str | None = declare_option(
        "--text-model",
        "M",
        "The model that embeds titles and captions, as hf:ORG/MODEL. Default: the backbone if it "
        "is CLIP or SigLIP, or else all-MiniLM-L6-v2.",
        parse_text,
    )

    @property
    def has_text(self) -> bool:
        return bool(self.titles or self.captions or self.text_model)


@dataclass(frozen=True)
class SummarizeOptions(
    groups.OutputOptions,
    groups.VideoOptions,
    groups.EngineOptions,
    groups.TrainingOptions,
    groups.BudgetOptions,
    groups.DataOptions,
):
    excluded_fields = ("demo", "engine", "threads")

    weights: Path | None = declare_option(
        "--weights",
        "FILE",
        "A weights file. Default: train on --dataset, or else use the newest stored weights of "
        "--method, or else those shipped with vsbench.",
        parse_path,
    )
    title: str | None = declare_option(
        "--title",
        "TEXT",
        "The video's title, for methods that read it. Default: its metadata title or file name.",
        parse_text,
    )
    whole_shots: bool = declare_option(
        "--whole-shots",
        "",
        "Select whole shots with the benchmark's knapsack, instead of the best seconds.",
        parse_boolean,
        False,
    )
    longest_shot: float | None = declare_option(
        "--longest-shot",
        "SECONDS",
        "Like --whole-shots, after splitting shots longer than this.",
        parse_positive_number,
    )
