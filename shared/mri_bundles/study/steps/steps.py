"""Doing the work that is due, and no other."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from mri_bundles.errors import InputError
from mri_bundles.io.cases import Case
from mri_bundles.memory import keep_freed_memory
from mri_bundles.study.layout import Layout
from mri_bundles.study.steps.ledger import Ledger, key_of
from mri_bundles.study.steps.workers import Call, Workers
from mri_bundles.workflow.distributed import gather, is_main, say

T = TypeVar("T")


@dataclass(frozen=True)
class CaseStep:
    """`work` takes a list of cases and writes each one's `outputs`. `inputs` holds what decides them, for each case.

    The cases are shared among the workers, unless the step is `whole`, as an outside command is.
    """

    name: str
    inputs: dict[Case, Any]
    outputs: Callable[[str], list[Path]]
    work: Callable[[list[Case]], None]
    whole: bool = False


@dataclass(frozen=True)
class Step:
    """`work` writes `outputs`, and is known by `key`."""

    name: str
    key: str
    outputs: list[Path]
    work: Callable[[], object]


@dataclass(frozen=True)
class Later:
    """The study's function "module:name", imported only when it is called. So a finished study needs no torch."""

    name: str

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        module, function = self.name.split(":")
        with keep_freed_memory():
            return getattr(import_module(f"mri_bundles.study.{module}"), function)(*arguments, **keywords)


def release_key(*inputs: Any) -> str:
    """A key that also changes with our release, whose code may compute differently."""
    return key_of(inputs, version("mri-bundles"))


class Steps:
    def __init__(self, output: Path, workers: Workers) -> None:
        self.layout, self.ledger, self.workers = Layout(output), Ledger(output), workers

    def by_case(self, steps: Sequence[CaseStep]) -> None:
        """Do these steps, none of which needs another's outputs, for the cases that are due."""
        self.ledger.save_hashes()
        calls: list[Call] = []
        awaited: list[Path] = []
        for step in steps:
            keys = {case.name: release_key(inputs) for case, inputs in step.inputs.items()}
            names = set(on_main(partial(self.ledger.due_cases, step.name, keys, step.outputs)))
            due = [case for case in step.inputs if case.name in names]
            _announce(step.name, due=bool(due))
            if due and step.whole:
                on_main(partial(_named, step.name, partial(step.work, due)))
            elif due:
                shares = [due[start :: self.workers.count] for start in range(min(self.workers.count, len(due)))]
                calls += [self._call(step.name, partial(step.work, share)) for share in shares]
                awaited += [step.outputs(case.name)[0] for case in due]
        with _progress(awaited) as update:
            self.workers.run(calls, update)

    def here(self, step: Step) -> None:
        """Do a step in this process. Under torchrun all processes take part."""
        if self._begin(step):
            _named(step.name, step.work)
            gather(None)
            on_main(partial(self.ledger.finish, step.name, step.key, step.outputs))

    def side_by_side(self, steps: Sequence[Step]) -> None:
        """Do each step in one of the workers."""
        due = [step for step in steps if self._begin(step)]
        self.workers.run([self._call(step.name, partial(_finished, step, self.layout.output)) for step in due])

    def remembered(self, questions: Mapping[str, tuple[str, Callable[[], Any]]]) -> dict[str, Any]:
        """By name, the answer of each (key, function). A worker calls the function only if the key is new."""
        known = on_main(partial(self.ledger.read, "answers.json"))
        new = {name: question for name, question in questions.items() if question[0] not in known}
        answers = self.workers.run([self._call(name, function) for name, (_, function) in new.items()])
        if new:
            known |= {key: answer for (key, _), answer in zip(new.values(), answers, strict=True)}
            self.ledger.write("answers.json", known)
        return {name: known[key] for name, (key, _) in questions.items()}

    def _begin(self, step: Step) -> bool:
        self.ledger.save_hashes()
        due = not on_main(partial(self.ledger.is_done, step.name, step.key))
        _announce(step.name, due=due)
        if due:
            self.ledger.begin(step.name)
        return due

    def _call(self, name: str, function: Callable[[], Any]) -> Call:
        return self.layout.log(name), partial(_named, name, function)


def on_main(function: Callable[[], T]) -> T:
    """Call `function` in the first of torchrun's processes, and give its result to all."""
    return gather(function() if is_main() else None)[0]  # type: ignore[return-value]


def _announce(name: str, *, due: bool) -> None:
    say(f"=== {name}" if due else f"up to date: {name}")


def _named(name: str, function: Callable[[], T]) -> T:
    try:
        return function()
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _finished(step: Step, output: Path) -> None:
    step.work()
    Ledger(output).finish(step.name, step.key, step.outputs)


@contextmanager
def _progress(files: list[Path]) -> Iterator[Callable[[], object]]:
    with tqdm(total=len(files), unit="scan", leave=False, delay=1, disable=None) as bar:
        yield lambda: bar.update(sum(map(Path.exists, files)) - bar.n)
