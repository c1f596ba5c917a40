"""Local copies, the cache and downloads. Every request goes to a server on loopback."""

import gzip
import hashlib
import socket
import tarfile
import threading
import time
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import pytest

from fairtrain.data.builtin import downloads, load_table
from fairtrain.data.builtin.recipes import student
from fairtrain.data.builtin.sources import Source, fetch
from fairtrain.errors import FairtrainError, FairtrainWarning

TRAIN, TEST = b"a,b\r\n1,2\r\n", b"a,b\r\n3,4\r\n"
BOTH = {"train.csv": TRAIN, "test.csv": TEST}


def zipped(files):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    buffer = BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, BytesIO(content))
    return buffer.getvalue()


def toy_source(url, files=BOTH, archives=("toy.zip",)):
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return Source("toy", url, checksums, archives)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


class Origin(HTTPServer):
    """Answers every request with ``body``, and hangs up ``cut`` bytes early."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/toy"
        self.body, self.status, self.cut, self.requests = zipped(BOTH), 200, 0, 0


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        origin = self.server
        origin.requests += 1
        self.send_response(origin.status)
        self.send_header("Content-Length", str(len(origin.body)))
        self.end_headers()
        self.wfile.write(origin.body[: len(origin.body) - origin.cut])

    def log_message(self, *args):
        pass


@pytest.fixture
def origin():
    with Origin() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def own_port():
    """A port that is ours, and refuses connections until it is told to listen."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


@pytest.fixture
def dead_url(own_port):
    return f"http://127.0.0.1:{own_port.getsockname()[1]}/toy"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FAIRTRAIN_DATA_DIR", raising=False)
    return tmp_path / "cache" / "fairtrain" / "toy"


@pytest.fixture
def local(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTRAIN_DATA_DIR", str(tmp_path / "copies"))
    return tmp_path / "copies" / "toy"


@pytest.mark.parametrize(
    ("body", "archives", "files"),
    [
        (TRAIN, (), {"train.csv": TRAIN}),
        (zipped({"x/test.csv": TEST, "x/train.csv": TRAIN, "README": b"."}), ("toy.zip",), BOTH),
        (zipped({"a.zip": zipped({}), "b.zip": zipped(BOTH)}), ("toy.zip", "b.zip"), BOTH),
        (zipped({"x/b.tar.gz": tarred(BOTH)}), ("toy.zip", "b.tar.gz"), BOTH),
    ],
    ids=["bare", "zip", "zip in zip", "tar in zip"],
)
def test_downloads_once_and_caches_only_the_files(origin, cache, body, archives, files):
    origin.body = body
    source = toy_source(origin.url, files, archives)
    assert fetch(source) == fetch(source) == list(files.values())
    assert origin.requests == 1
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == files


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 404}, "download failed .*404"),
        ({"cut": 20}, "download failed"),
        ({"body": b"<html>Log in to this network</html>"}, "cannot be unpacked"),
        ({"body": zipped({"train.csv": TRAIN})}, "toy.zip holds no test.csv"),
        ({"body": zipped(BOTH | {"test.csv": TRAIN})}, "'test.csv' .* expected checksum"),
    ],
    ids=["not found", "cut short", "no archive", "member missing", "member changed"],
)
def test_bad_download_is_explained_and_leaves_nothing_behind(origin, cache, fault, cause):
    with pytest.MonkeyPatch.context() as faulty:
        for setting, value in fault.items():
            faulty.setattr(origin, setting, value)
        with pytest.raises(FairtrainError, match=cause):
            fetch(toy_source(origin.url))
    assert not cache.exists()
    assert fetch(toy_source(origin.url)) == [TRAIN, TEST]


def test_truncated_inner_archive_is_explained(origin):
    origin.body = zipped({"b.tar.gz": tarred(BOTH)[:60]})
    with pytest.raises(FairtrainError, match="cannot be unpacked"):
        fetch(toy_source(origin.url, archives=("toy.zip", "b.tar.gz")))


def test_damaged_cache_is_repaired(origin, cache):
    put(cache / "train.csv", TRAIN[:4])
    assert fetch(toy_source(origin.url)) == [TRAIN, TEST]
    assert (cache / "train.csv").read_bytes() == TRAIN


def test_unwritable_cache_costs_only_a_warning(origin, cache):
    put(cache, b"a file where the directory should be")
    with pytest.warns(FairtrainWarning, match="not cached.*XDG_CACHE_HOME"):
        assert fetch(toy_source(origin.url)) == [TRAIN, TEST]


def test_local_copies_plain_or_gzipped_need_no_download(origin, local, cache):
    put(local / "train.csv", TRAIN)
    put(local / "test.csv.gz", gzip.compress(TEST))
    assert fetch(toy_source(origin.url)) == [TRAIN, TEST]
    assert origin.requests == 0
    assert not cache.exists()


def test_file_without_a_local_copy_is_downloaded_to_the_cache(origin, local, cache):
    put(local / "train.csv", TRAIN)
    assert fetch(toy_source(origin.url)) == [TRAIN, TEST]
    assert [path.name for path in local.iterdir()] == ["train.csv"]
    assert [path.name for path in cache.iterdir()] == ["test.csv"]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("train.csv", TRAIN.replace(b"\r\n", b"\n"), "does not have the expected checksum"),
        ("train.csv.gz", gzip.compress(TEST), "does not have the expected checksum"),
        ("train.csv.gz", gzip.compress(TRAIN)[:-9], "cannot be read"),
        ("train.csv.gz", TRAIN, "cannot be read"),
    ],
    ids=["line ends converted", "another file", "cut short", "not gzipped"],
)
def test_wrong_local_copy_is_an_error(origin, local, file, content, cause):
    put(local / file, content)
    with pytest.raises(FairtrainError) as error:
        fetch(toy_source(origin.url))
    assert f"{local / file} {cause}" in str(error.value)
    assert origin.requests == 0


def test_offline_error_comes_at_once_and_says_which_file_to_put_where(dead_url, monkeypatch):
    monkeypatch.setattr(student, "SOURCE", replace(student.SOURCE, url=dead_url))
    start = time.monotonic()
    with pytest.raises(FairtrainError, match="refused") as error:
        load_table("student")
    assert time.monotonic() - start < 5
    assert str(error.value).endswith(
        f"Take 'student-mat.csv' from {dead_url} (inside student+performance.zip > student.zip). "
        "Put each file, plain or gzipped, in DIR/student and set FAIRTRAIN_DATA_DIR=DIR, "
        "for any directory DIR."
    )


def test_offline_error_names_the_users_directory_and_only_what_it_lacks(dead_url, local):
    put(local / "train.csv", TRAIN)
    with pytest.raises(FairtrainError, match=r"Take 'test\.csv' from") as error:
        fetch(toy_source(dead_url))
    assert str(error.value).endswith(f"in {local}.")


def test_silent_server_times_out(own_port, dead_url, monkeypatch):
    own_port.listen()
    monkeypatch.setattr(downloads, "READ_SECONDS", 0.05)
    with pytest.raises(FairtrainError, match="timed out"):
        fetch(toy_source(dead_url))
