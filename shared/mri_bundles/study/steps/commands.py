"""Running a user's own program on a folder of cases."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mri_bundles.errors import InputError
from mri_bundles.study.layout import Layout
from mri_bundles.study.steps.ledger import Ledger, files_in, key_of, state_of
from mri_bundles.wording import some
from mri_bundles.workflow.config.own_code import own_modules

LAST_LINES = 15
_WRITTEN = "written by commands.json"


@dataclass(frozen=True)
class Command:
    """`arguments` run without a shell from the folder `home`. All that they print goes into `log`."""

    arguments: tuple[str, ...]
    home: Path
    layout: Layout
    owner: str
    also_reads: tuple[Path, ...] = ()

    @property
    def log(self) -> Path:
        return self.layout.log(f"command of {self.owner}")

    @property
    def shown(self) -> list[str]:
        """The arguments without the folders of their paths, for a report."""
        return [re.sub(r"[^='\"]*[/\\]", "", argument.rstrip("/\\")) for argument in self.arguments]

    def program(self) -> str:
        """`python` is the one that runs the study, whether or not its environment is activated."""
        name = self.arguments[0]
        if name in ("python", "python3"):
            return sys.executable
        path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
        if found := shutil.which(str(self.home / name) if name != Path(name).name else name, path=path):
            return found
        raise InputError(f'The program "{name}" is not found or cannot be run. Give its path, or put it on the PATH.')

    def check(self) -> None:
        self.program()
        for script in (self.home / name for name in self.arguments[1:2] if name.endswith((".py", ".sh"))):
            if not script.is_file():
                raise InputError(f"{script} does not exist. Commands run from the study file's folder.")

    def key(self, ledger: Ledger) -> str:
        """Changes with the arguments, and with the files that they name, unless the command writes those itself."""
        written = ledger.read(_WRITTEN)
        files = [file for file in self._files() if str(file) not in written]
        return key_of(self.arguments, ledger.content(files))

    def run(self, folders: dict[str, Path], cases: Sequence[str], result: Callable[[str], Path | None]) -> None:
        """Run with `folders` in place of their names in braces. `result` finds the file that it wrote for a case.

        After a failure the newest result is removed, since it may be unfinished.
        """
        arguments = [self.program(), *self.arguments[1:]]
        for name, folder in folders.items():
            folder.mkdir(parents=True, exist_ok=True)
            arguments = [argument.replace(f"{{{name}}}", str(folder.resolve())) for argument in arguments]
        before = {file: state_of(file) for file in self._files()}
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("wb") as log:
            status = subprocess.call(arguments, cwd=self.home, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        if changed := [str(file) for file in self._files() if before.get(file) != state_of(file)]:
            ledger = Ledger(self.layout.output)
            ledger.write(_WRITTEN, ledger.read(_WRITTEN) | dict.fromkeys(changed, True))
        results = {case: file for case in cases if (file := result(case))}
        if status and results:
            max(results.values(), key=lambda file: file.stat().st_mtime_ns).unlink()
        if status or len(results) < len(cases):
            skipped = [case for case in cases if case not in results]
            problem = f"ended with status {status}" if status else f"wrote no result for {some(skipped)}"
            last = self.log.read_text(errors="replace").splitlines()[-LAST_LINES:]
            raise InputError(
                f"the command {problem}. Correct it and run the study again, which continues from here. "
                f"All that it printed is in {self.log}. Its last lines:" + "".join(f"\n  {line}" for line in last)
            )

    def _files(self) -> list[Path]:
        """What the arguments name, and the modules that a Python script among them imports from its folder."""
        named = [self.home / argument.rpartition("=")[2] for argument in self.arguments]
        # Unlike Path.exists, this takes an argument that is too long for a file name.
        named = [path.resolve() for path in filter(os.path.exists, (*named, *self.also_reads))]
        files = files_in(path for path in named if not self.layout.output.resolve().is_relative_to(path))
        for script in filter(lambda path: path.suffix == ".py", named):
            files += files_in(own_modules([script.stem], [script.parent]).values())
        return [file for file in dict.fromkeys(files) if "__pycache__" not in file.parts]


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """An empty `folder` for a command's input and output, which is removed afterwards."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def keep_results(
    run: Callable[[], None], takers: dict[str, Callable[[], None]], result: Callable[[str], Path | None]
) -> None:
    """Run a command, then take each case's result. All sound results are kept before the first error is raised."""
    errors = []
    for case, action in [(None, run), *takers.items()]:
        try:
            if case is None or result(case):
                action()
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
