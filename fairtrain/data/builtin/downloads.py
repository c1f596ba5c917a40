"""Download and unpack in memory, so that nothing unverified reaches the disk."""

import sys
import tarfile
import zipfile
from collections.abc import Sequence
from io import BytesIO
from pathlib import PurePosixPath

# Short enough that a firewall which drops packets still gives a prompt error.
CONNECT_SECONDS = 3
READ_SECONDS = 60


def download(url: str) -> bytes:
    """The body at ``url``. Every network failure is an ``OSError``."""
    import pooch  # Slow to import, and most runs download nothing.

    downloader = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=1 << 16,
        timeout=(CONNECT_SECONDS, READ_SECONDS),
    )
    body = BytesIO()
    downloader(url, body, None)
    return body.getvalue()


def unpack(payload: bytes, archives: Sequence[str], names: Sequence[str]) -> dict[str, bytes]:
    """The named files from inside nested ``archives``. With none, the payload is the file."""
    if not archives:
        return dict.fromkeys(names, payload)
    outer, *inner = archives
    wanted = inner[:1] or names
    read = _read_zip if outer.endswith(".zip") else _read_tar
    members = read(payload, wanted)
    for name in wanted:
        if name not in members:
            raise FileNotFoundError(f"{outer} holds no {name}")
    return unpack(members[inner[0]], inner, names) if inner else members


# Members are matched by base name, so an origin is free to move them between directories.


def _read_zip(payload: bytes, names: Sequence[str]) -> dict[str, bytes]:
    with zipfile.ZipFile(BytesIO(payload)) as archive:
        return {
            name: archive.read(member)
            for member in archive.namelist()
            if (name := PurePosixPath(member).name) in names
        }


def _read_tar(payload: bytes, names: Sequence[str]) -> dict[str, bytes]:
    with tarfile.open(fileobj=BytesIO(payload)) as archive:
        return {
            name: file.read()
            for member in archive
            if (name := PurePosixPath(member.name).name) in names
            and (file := archive.extractfile(member))
        }
