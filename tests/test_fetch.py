"""Downloads, tested against a local server on loopback."""

import hashlib
import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pooch
import pytest

from generated import write_standard_file
from vsbench.io.text_files import load_definitions

FILE_NAMES = [
    f"eccv16_dataset_{name}_google_pool5.h5" for name in ("summe", "tvsum", "ovp", "youtube")
]
ZIP_PATH, TAR_PATH = "/dsnet_datasets.zip", "/datasets.tar"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if not self.headers["User-Agent"].startswith("vsbench/"):
            self.send_error(403)
            return
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.missing_bytes))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http_server:
        http_server.files, http_server.requests, http_server.missing_bytes = {}, [], 0
        address, download = (
            f"http://127.0.0.1:{http_server.server_port}",
            pooch.HTTPDownloader.__call__,
        )

        def download_from_loopback(downloader, url, *rest):
            assert url.startswith(f"{address}/"), "a test must not reach any other address"
            return download(downloader, url, *rest)

        monkeypatch.setattr(pooch.HTTPDownloader, "__call__", download_from_loopback)
        monkeypatch.setenv("VSBENCH_MIRROR", address)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=http_server.serve_forever, args=(0.01,), daemon=True).start()
        yield http_server
        http_server.shutdown()


def get_standard_bytes():
    """Return a generated file, whose checksum `pinned_checksums` sets for every dataset."""
    if not Path("standard.h5").exists():
        write_standard_file("standard.h5")
    return Path("standard.h5").read_bytes()


@pytest.fixture
def pinned_checksums(monkeypatch):
    [standard] = load_definitions("downloads")["standard"]
    checksums = dict.fromkeys(standard["sha256"], hashlib.sha256(get_standard_bytes()).hexdigest())
    monkeypatch.setitem(standard, "sha256", checksums)


def build_members(names, extra, content):
    paths = [*(f"datasets/{name}" for name in names), *filter(None, [extra])]
    return {path: content.get(Path(path).name) or get_standard_bytes() for path in paths}


def build_zip(names=FILE_NAMES, extra=None, content=None):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for path, body in build_members(names, extra, content or {}).items():
            file.writestr(path, body)
    return buffer.getvalue()


def build_tar(names=FILE_NAMES, extra=None, content=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as file:
        for path, body in build_members(names, extra, content or {}).items():
            member = tarfile.TarInfo(path)
            member.size = len(body)
            file.addfile(member, io.BytesIO(body))
    return buffer.getvalue()


def read_valid_copies(data):
    """Return files with the standard videos and shots, but other checksums."""
    files = {FILE_NAMES[0]: "summe_labels.h5", FILE_NAMES[1]: "tvsum_clips.h5"}
    return {name: (data / file).read_bytes() for name, file in files.items()}


def test_files_are_fetched_once_and_splits_resolve_by_name(cli, server, data):
    served = [data / "ydata-tvsum50.mat", *(data / "splits").iterdir()]
    server.files = {f"/{path.relative_to(data).as_posix()}": path.read_bytes() for path in served}
    server.files[ZIP_PATH] = build_zip(content=read_valid_copies(data))
    assert "No source had the usual checksum" in cli("data", "fetch", "--data", "cache").err
    assert {path.name for path in Path("cache").iterdir()} == {
        *FILE_NAMES,
        "splits",
        "ydata-tvsum50.mat",
    }
    request_count = len(server.requests)
    cli("data", "fetch", "--data", "cache")
    assert len(server.requests) == request_count
    for name in ("dsnet", "vasnet", "csta"):
        options = ["--data", "cache", "--dataset", "summe", "--splits", name]
        assert "5 folds" in cli("score", data / "predictions/summe_scores.json", *options).out


@pytest.mark.parametrize(
    ("body", "missing_bytes", "expected_text"),
    [
        (build_zip, 1000, "Connection broken"),
        (lambda: build_zip()[:-500], 0, "not a zip file"),
        (lambda: b"<!DOCTYPE html><p>Too much traffic</p>", 0, "an HTML page"),
        (lambda: None, 0, "404"),
        (lambda: build_zip(extra="../outside.h5"), 0, "unsafe path"),
        (lambda: build_zip(extra="/outside.h5"), 0, "unsafe path"),
        (lambda: build_zip([], extra="other.h5"), 0, "lacks eccv16_dataset_summe"),
        (
            lambda: build_zip(content={FILE_NAMES[2]: b"not a dataset"}),
            0,
            "not a readable HDF5 file",
        ),
        (
            lambda: build_zip(content={FILE_NAMES[1]: get_standard_bytes() + b" "}),
            0,
            "neither the usual checksum",
        ),
        (lambda: build_tar()[:20_000], 0, "damaged"),
        (lambda: build_tar(extra="../outside.h5"), 0, "unsafe path"),
    ],
)
def test_a_failed_download_leaves_no_files_and_gives_manual_instructions(
    get_cli_error, server, pinned_checksums, body, missing_bytes, expected_text
):
    server.files, server.missing_bytes = {ZIP_PATH: body()}, missing_bytes
    message = get_cli_error("data", "fetch", "standard", "--data", "deep/cache")
    assert expected_text in message
    assert "manually" in message
    assert [path.as_posix() for path in Path("deep").rglob("*")] == ["deep/cache"]


@pytest.mark.parametrize("first", ["absent", "other videos", "other bytes"])
def test_the_second_source_is_used_if_the_first_lacks_the_standard_files(
    cli, server, pinned_checksums, data, first
):
    contents = {
        "other videos": {FILE_NAMES[0]: get_standard_bytes() + b" "},
        "other bytes": read_valid_copies(data),
    }
    server.files = {TAR_PATH: build_tar()}
    if first in contents:
        server.files[ZIP_PATH] = build_zip(content=contents[first])
    assert "checksum" not in cli("data", "fetch", "standard", "--data", "cache").err
    assert server.requests == [ZIP_PATH, TAR_PATH]
    assert {path.name: path.read_bytes() for path in Path("cache").iterdir()} == dict.fromkeys(
        FILE_NAMES, get_standard_bytes()
    )


def test_the_second_source_is_skipped_if_the_first_has_the_standard_files(
    cli, server, pinned_checksums
):
    server.files = {ZIP_PATH: build_zip(), TAR_PATH: build_tar()}
    cli("data", "fetch", "standard", "--data", "cache")
    assert server.requests == [ZIP_PATH]


def test_summe_and_tvsum_are_kept_if_no_archive_has_the_other_datasets(
    cli, server, pinned_checksums
):
    server.files = {TAR_PATH: build_tar(FILE_NAMES[:2])}
    log, _, error = cli("data", "fetch", "standard", "--data", "cache", code=2).err.partition(
        "Error"
    )
    assert "datasets.tar (about 3.2 GB)" in log
    assert f"Kept {FILE_NAMES[0]}, {FILE_NAMES[1]}." in error
    assert f"put {FILE_NAMES[2]}, {FILE_NAMES[3]} in" in error
    assert {path.name for path in Path("cache").iterdir()} == set(FILE_NAMES[:2])


def test_datasets_are_combined_from_both_archives(cli, server, pinned_checksums):
    server.files = {ZIP_PATH: build_zip(FILE_NAMES[1:]), TAR_PATH: build_tar(FILE_NAMES[:2])}
    cli("data", "fetch", "standard", "--data", "cache")
    assert {path.name for path in Path("cache").iterdir()} == set(FILE_NAMES)


def test_a_wrong_checksum_is_rejected_and_other_downloads_complete(
    get_cli_error, server, pinned_checksums
):
    server.files = {"/ydata-tvsum50.mat": b"something else", ZIP_PATH: build_zip()}
    assert "checksum" in get_cli_error(
        "data", "fetch", "tvsum-scores", "standard", "--data", "cache"
    )
    assert {path.name for path in Path("cache").iterdir()} == set(FILE_NAMES)
