"""`vsbench data build`"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from vsbench.core.errors import InputError, TrialsFailed
from vsbench.core.progress import log
from vsbench.core.video import STEP_FRAMES
from vsbench.datasets.dataset import DatasetFiles, format_backbone_reference
from vsbench.datasets.hdf5_dataset import Hdf5Dataset
from vsbench.io.atomic import check_output_paths
from vsbench.options.declaration import bind_options
from vsbench.options.parsers import OneOrMany, PathArg, to_list
from vsbench.options.video_commands import BuildOptions
from vsbench.training.hardware import resolve_devices
from vsbench.video.dataset_builder import DatasetBuilder, copy_dataset_with_text
from vsbench.video.decode import Sampling, import_pyav
from vsbench.video.extract import FeatureExtractor
from vsbench.video.frame_directory import require_consecutive_frames
from vsbench.video.hf_models import HF_PREFIX, HfModel
from vsbench.video.labels import read_labels
from vsbench.video.sources import find_sources
from vsbench.video.text_encoders import DEFAULT_TEXT_MODEL, TextEncoder
from vsbench.video.text_writer import TextWriter


@bind_options(BuildOptions)
def build_dataset(
    videos: OneOrMany[PathArg],
    output: PathArg,
    *,
    device: str = "auto",
    precision: str = "auto",
    force: bool = False,
    backbone: str | None = None,
    image_size: int | None = None,
    backbone_weights: PathArg | None = None,
    labels: OneOrMany[PathArg] | None = None,
    every: int | None = None,
    rate: float | None = None,
    like: PathArg | None = None,
    fps: float | None = None,
    titles: PathArg | None = None,
    captions: PathArg | None = None,
    text_model: str | None = None,
) -> Path:
    """Build a dataset in the standard HDF5 layout at `output`, and return its path.

    `videos` are video files, directories of frames, or directories of either. If some videos fail,
    the others are written and TrialsFailed is raised. With no `videos`, the dataset `like` is
    copied with its features, and its text is embedded.
    """
    options, path = BuildOptions.from_arguments(locals()), Path(output)
    sources = find_sources([Path(video) for video in to_list(videos)])
    sampling = _resolve_sampling(options, sources)
    other_inputs = list(filter(None, [options.like, options.titles, options.captions]))
    check_output_paths([path], options.force, [*sources, *options.labels, *other_inputs])
    for input_path in other_inputs:
        if not input_path.exists():
            raise InputError(f"{input_path} does not exist.")
    if not sources:
        _copy_with_text(options, path)
        return path
    import_pyav()
    extractor = FeatureExtractor(
        options.backbone or "googlenet",
        options.backbone_weights,
        options.device,
        options.precision,
        options.image_size,
    )
    video_labels = read_labels(*options.labels) if options.labels else None
    text_writer = _create_text_writer(options, extractor.description) if options.has_text else None
    builder = DatasetBuilder(path, extractor, sampling, video_labels, options.like, text_writer)
    log.info("Wrote %s, with %d of %d videos.", path, builder.build(sources), len(sources))
    if builder.failures:
        remedy = "Fix them and rerun with --force. The other videos will not be extracted again."
        raise TrialsFailed(
            "\n".join(["Some videos are left out.", *builder.failures, remedy]), path
        )
    return path


def _copy_with_text(options: BuildOptions, path: Path) -> None:
    has_backbone_options = options.backbone or options.backbone_weights or options.image_size
    if not options.like or not options.has_text or has_backbone_options:
        raise InputError(
            "No videos were given. To keep a dataset's features and only embed its text, pass "
            "--like with --titles, --captions or --text-model, and no backbone options."
        )
    original = Hdf5Dataset(DatasetFiles("like", options.like))
    copy_dataset_with_text(original, path, _create_text_writer(options, original.extractor or {}))
    log.info("Wrote %s, with %d videos.", path, len(original))


def _create_text_writer(options: BuildOptions, extractor: Mapping[str, object]) -> TextWriter:
    """`extractor` has the settings of the features, whose model is the default if it reads text."""
    name = options.text_model or format_backbone_reference(extractor)
    if not options.text_model and not (
        name.startswith(HF_PREFIX) and HfModel.parse(name).has_joint_space
    ):
        name = DEFAULT_TEXT_MODEL
    encoder = TextEncoder(name, resolve_devices(options.device)[0])
    width = encoder.embed([]).shape[1]  # fails before any video is decoded
    log.info("Embedding text with %s, %d wide.", encoder.model.name, width)
    return TextWriter(encoder, options.titles, options.captions)


def _resolve_sampling(options: BuildOptions, sources: Sequence[Path]) -> Sampling:
    if options.like:
        if options.labels or options.every or options.rate or options.fps:
            raise InputError(
                "--like keeps a dataset's picks and labels: omit --labels, --every, --rate and "
                "--fps."
            )
        return Sampling()
    directories = list(filter(Path.is_dir, sources))
    if options.fps and not directories:
        raise InputError(
            "--fps applies only to directories of frames. To sample video files, use --rate."
        )
    if options.rate and directories and not options.fps:
        raise InputError(f"--rate needs the frame rate of {directories[0]}. Pass it with --fps.")
    if options.every or options.rate:
        return Sampling(options.every, options.rate, fps=options.fps)
    for directory in directories:
        require_consecutive_frames(directory)
    if directories:
        log.info("Using every %dth image. To use all of them, pass --every 1.", STEP_FRAMES)
    return Sampling(STEP_FRAMES, fps=options.fps)
