"""Downloading datasets. A file enters the data directory only after it has been verified."""

import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pooch
from pydantic import BaseModel, ConfigDict

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.formatting import format_list, get_first_line
from vsbench.core.progress import log
from vsbench.core.signature import compute_digest
from vsbench.datasets import catalog
from vsbench.datasets.dataset import DatasetFiles
from vsbench.datasets.hdf5_dataset import Hdf5Dataset
from vsbench.io.archives import extract_files
from vsbench.io.text_files import compute_file_digest, load_definitions

TIMEOUT_SECONDS = 60


class DownloadSource(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: str
    file: str
    """The file name under a mirror, and in the data directory unless the file is an archive."""

    def get_url(self, mirror: str | None) -> str:
        return f"{mirror.rstrip('/')}/{self.file}" if mirror else self.url


class FileDownload(DownloadSource):
    sha256: str


class ArchiveSource(DownloadSource):
    gigabytes: float | None = None
    """The approximate size, which is logged before the download starts."""


class ArchiveDownload(BaseModel):
    """Alternative archives of the same datasets, in order of preference."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    archives: list[ArchiveSource]
    datasets: list[str]
    sha256: dict[str, str] = {}
    """The checksum of each dataset's standard file, where one is known."""


@dataclass(frozen=True)
class _VerifiedFile:
    """A downloaded file that passed verification and is not yet in the data directory."""

    path: Path
    has_checksum_mismatch: bool = False


def fetch_groups(names: Sequence[str], directory: Path, mirror: str | None) -> list[Path]:
    """Download the groups `names` of downloads.toml, or all if it is empty. Return the new files.

    A failed group does not stop the others. Their errors are raised together at the end.
    """
    groups = load_definitions("downloads")
    selected_names = [validate_choice(name, groups, "download") for name in names] or list(groups)
    paths, error_messages = [], []
    for name in selected_names:
        log.info("Fetching %s into %s.", name, directory)
        try:
            for download in groups[name]:
                paths += fetch_download(download, directory, mirror)
        except InputError as error:
            error_messages.append(str(error))
    if paths or not error_messages:
        log.info("Fetched %s.", format_list(path.name for path in paths) or "nothing new")
    if error_messages:
        raise InputError("\n".join(error_messages))
    return paths


def fetch_download(
    entry: Mapping[str, object], data_directory: Path, mirror: str | None
) -> list[Path]:
    """Download one `entry` of downloads.toml, and return the new files. Existing files are kept.

    If `mirror` is set, no other address is contacted.
    """
    if "archives" in entry:
        return _fetch_datasets(ArchiveDownload.model_validate(entry), data_directory, mirror)
    return _fetch_file(FileDownload.model_validate(entry), data_directory, mirror)


def _fetch_file(entry: FileDownload, data_directory: Path, mirror: str | None) -> list[Path]:
    target, url = data_directory / entry.file, entry.get_url(mirror)
    if target.exists():
        return []
    with _create_temporary_directory(data_directory) as temporary_directory:
        try:
            path = _download_file(url, Path(temporary_directory))
            if compute_file_digest(path) != entry.sha256:
                raise InputError("the file's checksum differs from the published one")
        except (OSError, InputError) as error:
            failures = [_format_failure(url, error)]
            raise _make_download_error(failures, entry, [entry.file], data_directory) from None
        target.parent.mkdir(exist_ok=True)
        return [path.replace(target)]


def _fetch_datasets(entry: ArchiveDownload, data_directory: Path, mirror: str | None) -> list[Path]:
    """Fetch each dataset from the first archive with its checksum, or else with a valid copy.

    If no archive has one of the datasets, raise after the others are in `data_directory`.
    """
    files = {name: catalog.get_entry(name).files[0] for name in entry.datasets}
    missing = {file: name for name, file in files.items() if not (data_directory / file).exists()}
    if not missing:
        return []
    copies: dict[str, _VerifiedFile] = {}
    failures = []
    with _create_temporary_directory(data_directory) as temporary_directory:
        for index, archive in enumerate(entry.archives):
            pending = [
                file for file in missing if file not in copies or copies[file].has_checksum_mismatch
            ]
            if not pending:
                break
            url, directory = archive.get_url(mirror), Path(temporary_directory, str(index))
            size = f" (about {archive.gigabytes:g} GB)" if archive.gigabytes else ""
            log.info("Downloading %s%s for %s.", url, size, format_list(map(missing.get, pending)))
            try:
                candidates = {
                    path.name: _verify_dataset_file(missing[path.name], path, entry)
                    for path in extract_files(_download_file(url, directory), pending, directory)
                }
            except (OSError, InputError) as error:
                failures.append(_format_failure(url, error))
                shutil.rmtree(directory)
                continue
            if absent_files := [file for file in pending if file not in candidates]:
                failures.append(f"{url} lacks {format_list(absent_files)}.")
            for file, copy in candidates.items():
                if file not in copies or not copy.has_checksum_mismatch:
                    copies[file] = copy
        paths = [copy.path.replace(data_directory / file) for file, copy in copies.items()]
    if mismatched_files := [file for file, copy in copies.items() if copy.has_checksum_mismatch]:
        log.warning(
            "No source had the usual checksum for %s. The copy that was kept has the standard "
            "videos, frame counts and shots; its features cannot be checked.",
            format_list(mismatched_files),
        )
    if absent_files := [file for file in missing if file not in copies]:
        raise _make_download_error(
            failures, entry.archives[0], absent_files, data_directory, list(copies)
        )
    return paths


def _verify_dataset_file(name: str, path: Path, entry: ArchiveDownload) -> _VerifiedFile:
    """Verify the checksum or, since byte-different copies exist, the frame counts and shots."""
    dataset = Hdf5Dataset(DatasetFiles(name, path))
    if name not in entry.sha256 or compute_file_digest(path) == entry.sha256[name]:
        return _VerifiedFile(path)
    standard = {
        key: (video.frames, video.shots)
        for key, video in catalog.load_standard_videos(name).items()
    }
    videos = (example.video for example in dataset.values())
    actual = {video.key: (video.n_frames, compute_digest(video.shots.tolist())) for video in videos}
    if actual != standard:
        raise InputError(
            f"{path.name} has neither the usual checksum nor the standard videos and shots of "
            f"{catalog.get_entry(name).title}"
        )
    return _VerifiedFile(path, has_checksum_mismatch=True)


def _create_temporary_directory(data_directory: Path) -> tempfile.TemporaryDirectory[str]:
    data_directory.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix=".partial-", dir=data_directory)


def _download_file(url: str, directory: Path) -> Path:
    directory.mkdir(exist_ok=True)
    path = directory / "download"
    # Zenodo is reported to refuse the default user agent of requests.
    headers = {"User-Agent": f"vsbench/{version('vsbench')}"}
    downloader = pooch.HTTPDownloader(
        sys.stderr.isatty(), 2**20, timeout=TIMEOUT_SECONDS, headers=headers
    )
    downloader(url, str(path), None)
    with path.open("rb") as file:
        if file.read(512).lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise InputError("the server sent an HTML page instead of the file")
    return path


def _format_failure(url: str, error: Exception) -> str:
    return f"{url} failed: {get_first_line(error).rstrip('.')}."


def _make_download_error(
    failures: Sequence[str],
    source: DownloadSource,
    files: Sequence[str],
    data_directory: Path,
    kept_files: Sequence[str] = (),
) -> InputError:
    outcome = f"Kept {format_list(kept_files)}." if kept_files else "No file was kept."
    return InputError(
        f"{' '.join(failures)} {outcome} To install manually, download {source.url} and "
        f"put {format_list(files)} in {data_directory}."
    )
