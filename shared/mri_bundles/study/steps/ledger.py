"""Which work is done. Work is known by a hash of all that went into it, and is redone when that changes."""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mri_bundles.io.files import file_stem
from mri_bundles.io.tables import write_json
from mri_bundles.workflow.distributed import is_main


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def files_in(paths: Iterable[Path]) -> list[Path]:
    """These files, and all files in these folders."""
    return [
        file for path in paths for file in (sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path])
    ]


def state_of(file: Path) -> list[int]:
    """It changes when the file does. Size and modification time alone miss two files that swap names."""
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class Ledger:
    """Kept in `output`/.steps. Under torchrun every process reads it, and the first alone writes it."""

    def __init__(self, output: Path) -> None:
        self.output, self.folder = output, output / ".steps"
        self.hashes = self.read("contents.json")
        self.unsaved = False

    def read(self, record: str) -> dict[str, Any]:
        path = self.folder / file_stem(record)
        return json.loads(path.read_bytes()) if path.exists() else {}

    def write(self, record: str, content: dict[str, Any]) -> None:
        if is_main():
            write_json(self.folder / file_stem(record), content)

    def content(self, paths: Iterable[Path]) -> str:
        """A hash of what these files and folders hold, so that copying or touching them costs no work."""
        found = []
        for file in files_in(paths):
            name, state = str(file.resolve()), state_of(file)
            if self.hashes.get(name, [])[:-1] != state:
                with file.open("rb") as opened:
                    self.hashes[name] = [*state, hashlib.file_digest(opened, "sha256").hexdigest()]
                self.unsaved = True
            found.append(self.hashes[name][-1])
        return key_of(found)

    def save_hashes(self) -> None:
        if self.unsaved:
            self.write("contents.json", self.hashes)
            self.unsaved = False

    def is_done(self, step: str, key: str) -> bool:
        """Whether `step` was finished with this `key`, and the files that it left are all there."""
        done = self.read(f"{step}.done")
        return done.get("key") == key and all((self.output / file).exists() for file in done["files"])

    def begin(self, step: str) -> None:
        self.write(f"{step}.done", {})

    def finish(self, step: str, key: str, outputs: list[Path]) -> None:
        files = [file.relative_to(self.output) for file in files_in(outputs) if file.exists()]
        self.write(f"{step}.done", {"key": key, "files": files})

    def due_cases(self, step: str, keys: dict[str, str], outputs: Callable[[str], list[Path]]) -> list[str]:
        """The cases that `step` has yet to do. Their old `outputs` are removed, so a file that exists is finished."""
        before = self.read(f"{step}.cases")
        due = [case for case in keys if before.get(case) != keys[case] or not all(map(Path.exists, outputs(case)))]
        for case in (*due, *before.keys() - keys.keys()):
            for file in outputs(case):
                file.unlink(missing_ok=True)
        if before != keys:
            self.write(f"{step}.cases", keys)
        return due
