"""File names and writes that are safe for any case name and at any moment."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mri_bundles.errors import InputError


def file_stem(case: str) -> str:
    """A case name as a file name: characters that a file system would act on are percent-encoded."""
    return re.sub(r'^\.|[\x00-\x1f<>:"/\\|?*%]', lambda match: f"%{ord(match[0]):02X}", case)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffixes, which replaces `path` once it is written whole."""
    partial = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a full disk and the like into an error that names the file. HDF5 and ITK raise RuntimeError for them."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        cause = os.strerror(number) if (number := getattr(error, "errno", None)) else str(error).strip()
        raise InputError(f"{path} cannot be written: {cause}. Make room, or choose another folder.") from error


@contextmanager
def locked(lock_file: Path, what: Path) -> Iterator[None]:
    """Hold `what` for this process alone. The system lets go of the lock however the process ends."""
    from filelock import FileLock, Timeout

    with writing(what):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(lock_file, timeout=0).acquire()
        except Timeout:
            raise InputError(f"Another run is writing {what}. Wait until it ends, or choose another place.") from None
    with lock:
        yield


def stamp(path: Path) -> list[tuple[str, int, int]]:
    """Name, size and modification time of a file, or of every file in a folder: it changes when they do."""
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return [(str(file.resolve()), (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
