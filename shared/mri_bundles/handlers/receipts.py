"""Which files in an output folder a run may replace: those that the same kind of run wrote, and nobody changed."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.io.files import atomic
from mri_bundles.io.folders import visible_files


class Receipts:
    """Each result has a receipt in the hidden folder `.results` beside it, with its `kind` and its hash."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def check(self, paths: Iterable[Path]) -> None:
        for path in filter(Path.exists, paths):
            kind, _, content = (file.read_text() if (file := _receipt(path)).is_file() else "").partition("\n")
            if kind != self.kind or content not in ("", _digest(path)):
                origin = "was changed since it was written" if kind == self.kind else "is not from this kind of run"
                raise InputError(f"{path} would be replaced, but {origin}. Give another --output_dir, or move it away.")

    def remove(self, paths: Iterable[Path]) -> None:
        """Only for `paths` that have passed the check."""
        for path in paths:
            if path.is_dir():
                shutil.rmtree(path)
            elif path.exists():
                path.unlink()
            _receipt(path).unlink(missing_ok=True)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        self._sign(path, "")  # so that a run which is killed meanwhile still owns what it leaves
        yield path
        self._sign(path, _digest(path))

    def _sign(self, path: Path, content: str) -> None:
        with atomic(_receipt(path)) as partial:
            partial.write_text(f"{self.kind}\n{content}")


def _receipt(path: Path) -> Path:
    return path.parent / ".results" / f"{path.name}.txt"


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in visible_files(path):
        with file.open("rb") as content:
            digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
