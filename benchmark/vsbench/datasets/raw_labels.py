"""SumMe's and TVSum's original label files: per frame, without steps or shots."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from vsbench.core.arrays import Array
from vsbench.core.errors import InputError
from vsbench.core.formatting import get_first_line
from vsbench.core.limits import MAX_FRAMES, check_limit
from vsbench.core.video import STEP_FRAMES, Example, Video
from vsbench.datasets import catalog
from vsbench.datasets.dataset import Dataset, DatasetFiles
from vsbench.io.cache import CacheEntry, get_or_compute
from vsbench.io.hdf5 import open_hdf5, read_array
from vsbench.io.hdf5_links import get_stamps_with_links
from vsbench.io.text_files import read_text, validate_file


@dataclass(frozen=True)
class Annotation:
    """One video's labels. Either `summaries` or `scores` is set, as annotators × frames."""

    name: str
    summaries: Array | None = None
    scores: Array | None = None
    """From 1 to 5."""
    title: str = ""

    @property
    def frame_labels(self) -> Array:
        return np.asarray(self.scores if self.summaries is None else self.summaries)

    @property
    def n_frames(self) -> int:
        return self.frame_labels.shape[1]

    def compute_gtscore(self, picks: Array) -> Array:
        mean = self.frame_labels[:, picks].mean(axis=0)
        return (mean if self.scores is None else (mean - 1) / 4).astype(np.float32)


def read_raw_labels(path: Path) -> list[Annotation]:
    """Read one of SumMe's `.mat` files, a directory of them, or TVSum's `.mat` or `.tsv` file."""
    if path.is_dir():
        files = sorted(file for file in path.glob("*.mat") if not file.name.startswith("."))
        if not files:
            raise InputError(f"{path} is a directory with no .mat label files.")
        return [annotation for file in files for annotation in read_raw_labels(file)]
    with validate_file(path).open("rb") as file:
        is_tvsum = path.suffix.lower() == ".tsv" or file.read(10) == b"MATLAB 7.3"
    return read_tvsum_labels(path) if is_tvsum else [read_summe_labels(path)]


def read_summe_labels(path: Path) -> Annotation:
    from scipy.io import loadmat

    try:
        scores = loadmat(path, variable_names=["user_score"])["user_score"]
    except Exception as error:  # scipy raises many exception types for a non-MATLAB file
        raise InputError(
            f"{path} is not one of SumMe's label files with a user_score ({get_first_line(error)})."
        ) from None
    check_limit(len(scores), MAX_FRAMES, "frames", path)
    return Annotation(path.stem, summaries=np.ascontiguousarray(scores.T > 0))


def read_tvsum_labels(path: Path) -> list[Annotation]:
    return _read_tvsum_tsv(path) if path.suffix.lower() == ".tsv" else _read_tvsum_matlab(path)


def read_annotator_scores(path: Path) -> list[Annotation]:
    """Read TVSum's label file through the cache: parsing takes longer than scoring all videos."""

    def read_records() -> list[dict[str, Any]]:
        records = []
        for annotation in read_tvsum_labels(path):
            scores, as_bytes = annotation.frame_labels, annotation.frame_labels.astype(np.uint8)
            scores = as_bytes if np.array_equal(as_bytes, scores) else scores
            records.append({"name": annotation.name, "title": annotation.title, "scores": scores})
        return records

    entry = CacheEntry("annotator-scores-1", get_stamps_with_links([path]))
    return [Annotation(**record) for record in get_or_compute(entry, read_records)]


def _read_tvsum_matlab(path: Path) -> list[Annotation]:
    with open_hdf5(path) as file:
        if "tvsum50/user_anno" not in file:
            raise InputError(f"{path} is not TVSum's ydata-tvsum50.mat: it has no user_anno.")
        ids, scores = (file[f"tvsum50/{name}"][:, 0] for name in ("video", "user_anno"))
        titles = file["tvsum50/title"][:, 0] if "tvsum50/title" in file else ids

        def read_matlab_string(reference: object) -> str:
            return "".join(map(chr, np.ravel(np.asarray(read_array(file, reference, path)))))

        return [
            Annotation(
                read_matlab_string(id_reference),
                scores=np.asarray(read_array(file, scores_reference, path), np.float32),
                title=read_matlab_string(title_reference),
            )
            for id_reference, scores_reference, title_reference in zip(
                ids, scores, titles, strict=True
            )
        ]


def _read_tvsum_tsv(path: Path) -> list[Annotation]:
    rows: dict[str, list[Array]] = {}
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        cells = [cell.strip().strip('"') for cell in line.strip().split("\t")]
        if cells == [""]:
            continue
        try:
            youtube_id, _, text = cells
            scores = np.fromstring(text, np.int64, sep=",").astype(np.float32)
            if len(scores) != len(rows.get(youtube_id, [scores])[0]) or scores.min() < 1:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}, line {line_number}: expected a video's id, its category and one score "
                "from 1 to 5 per frame, as three tab-separated fields with no header."
            ) from None
        rows.setdefault(youtube_id, []).append(scores)
    if not rows:
        raise InputError(f"{path} holds no scores.")
    return [
        Annotation(youtube_id, scores=np.stack(annotator_rows))
        for youtube_id, annotator_rows in rows.items()
    ]


class RawLabelDataset(Dataset):
    """Supports τ, ρ and mAP. F1 needs shots, which the original label files lack."""

    def __init__(self, files: DatasetFiles) -> None:
        keys_by_name = {
            video.name: key for key, video in catalog.load_standard_videos(files.name).items()
        }
        annotations = read_raw_labels(files.path)
        keys = [keys_by_name.get(annotation.name, "") for annotation in annotations]
        if not all(keys):
            keys = [f"video_{row}" for row in range(1, len(annotations) + 1)]
        self._annotations = dict(zip(keys, annotations, strict=True))
        super().__init__(files, keys)

    def _read_example(self, key: str) -> Example:
        annotation = self._annotations[key]
        picks = np.arange(0, annotation.n_frames, STEP_FRAMES)
        no_shots = np.zeros((0, 2), np.int64)
        video = Video(
            self.name,
            key,
            annotation.n_frames,
            picks,
            no_shots,
            name=annotation.name,
            title=annotation.title,
        )
        scores = None if annotation.scores is None else annotation.scores[:, picks]
        return Example(video, annotation.compute_gtscore(picks), None, annotation.summaries, scores)
