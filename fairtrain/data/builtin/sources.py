"""Get a dataset's original files, verified: from a local copy, the cache or their origin."""

import gzip
import hashlib
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from fairtrain.data.builtin.downloads import download, unpack
from fairtrain.errors import FairtrainError, format_values, warn
from fairtrain.files import stage_file

DATA_DIR_VARIABLE = "FAIRTRAIN_DATA_DIR"
_UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Source:
    """Where a dataset's files come from, and how to recognise them.

    Attributes:
        directory: Holds the files, in the cache and under ``FAIRTRAIN_DATA_DIR``.
        url: The one file itself, or an archive.
        checksums: By file name. An origin may repack an archive, so only its members are checked.
        archives: The names of the archives around the files, outermost first.
        checksum_of: Raises ``ValueError`` if it cannot make sense of a file.
    """

    directory: str
    url: str
    checksums: Mapping[str, str]
    archives: tuple[str, ...] = ()
    checksum_of: Callable[[bytes], str] = compute_sha256

    def recognises(self, name: str, content: bytes) -> bool:
        try:
            return self.checksum_of(content) == self.checksums[name]
        except ValueError:
            return False


def fetch(source: Source) -> list[bytes]:
    """The contents of the source's files, in the order of its checksums."""
    files = {
        name: _read_local_copy(source, name) or _read_cached_copy(source, name)
        for name in source.checksums
    }
    missing = [name for name, content in files.items() if content is None]
    downloaded = _download_from_origin(source, missing) if missing else {}
    _write_cache(source, downloaded)
    return [content or downloaded[name] for name, content in files.items()]


def _get_data_directory() -> Path | None:
    setting = os.environ.get(DATA_DIR_VARIABLE)
    return Path(setting).expanduser() if setting else None


def _get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairtrain"


def _read_local_copy(source: Source, name: str) -> bytes | None:
    """The user's own copy. A wrong one is an error, since they expect it to be used."""
    root = _get_data_directory()
    if root is None:
        return None
    for path in (root / source.directory / name, root / source.directory / f"{name}.gz"):
        if not path.is_file():
            continue
        advice = f"Remove it, or replace it with {name!r} from {source.url}, unchanged."
        try:
            content = gzip.decompress(path.read_bytes()) if path.name != name else path.read_bytes()
        except _UNREADABLE as error:
            raise FairtrainError(f"{path} cannot be read: {error}. {advice}") from error
        if not source.recognises(name, content):
            raise FairtrainError(f"{path} does not have the expected checksum. {advice}")
        return content
    return None


def _read_cached_copy(source: Source, name: str) -> bytes | None:
    """An earlier download. A damaged one counts as absent, and so gets replaced."""
    path = _get_cache_directory() / source.directory / name
    if not path.is_file():
        return None
    content = path.read_bytes()
    return content if source.recognises(name, content) else None


def _download_from_origin(source: Source, names: list[str]) -> dict[str, bytes]:
    try:
        payload = download(source.url)
    except OSError as error:
        raise _build_unavailable_error(
            source, names, f"the download failed ({_find_root_cause(error)})"
        ) from error
    try:
        files = unpack(payload, source.archives, names)
    except _UNREADABLE as error:
        raise _build_unavailable_error(
            source, names, f"the download cannot be unpacked ({error})"
        ) from error
    for name, content in files.items():
        if not source.recognises(name, content):
            raise _build_unavailable_error(
                source, names, f"{name!r} arrived without the expected checksum"
            )
    return files


def _write_cache(source: Source, files: Mapping[str, bytes]) -> None:
    try:
        for name, content in files.items():
            with stage_file(_get_cache_directory() / source.directory / name) as scratch:
                scratch.write_bytes(content)
    except OSError as error:
        warn(f"The download was not cached: {error}. Set XDG_CACHE_HOME to a writable directory.")


def _find_root_cause(error: BaseException) -> BaseException:
    """'Connection refused', say, without the layers that the HTTP libraries wrap around it."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
    return error


def _build_unavailable_error(source: Source, names: list[str], cause: str) -> FairtrainError:
    root = _get_data_directory()
    inside = f" (inside {' > '.join(source.archives)})" if source.archives else ""
    place = (
        f"{root / source.directory}"
        if root
        else f"DIR/{source.directory} and set {DATA_DIR_VARIABLE}=DIR, for any directory DIR"
    )
    return FairtrainError(
        f"Cannot get the {source.directory} dataset: {cause}. Take {format_values(names)} from "
        f"{source.url}{inside}. Put each file, plain or gzipped, in {place}."
    )
