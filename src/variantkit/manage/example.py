"""The command that `install` prints for the user to paste."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.model.install.record import InstallRecord
from variantkit.model.recipe.recipe import SAMPLES
from variantkit.model.recipe.run import Run
from variantkit.model.release.engine import Engine
from variantkit.system.files import through_link
from variantkit.system.machine import SYSTEM


@dataclass(frozen=True)
class ExampleCommand:
    text: str
    own_files: Sequence[str] = ()
    """Words in it that stand for files which the user must supply."""


def _without_model(arguments: Sequence[str], flags: Sequence[str]) -> tuple[list[str], list[str]]:
    """The other arguments, and the model's files."""
    others, files = [], []
    words = iter(arguments)
    for word in words:
        if word and word in flags:
            files.append(next(words, ""))
        else:
            others.append(word)
    return others, files


def _words_of_run(engine: Engine, first_model: str, arguments: Sequence[str]) -> list[str]:
    """The shortest way to give the default program a model and these arguments."""
    run = engine.run or Run()
    program = run.programs.get(engine.programs[0]) if run.model else None
    separated = ["--", *arguments] if arguments else []
    if program is None or (program.works_without_model and arguments):
        return ["--model", first_model, *separated]
    flag, *files = arguments or [""]
    return files if program.audio and flag in program.audio.flags and len(files) == 1 else separated


def example_command(record: InstallRecord, engine: Engine, launcher: Path, variantkit: str) -> ExampleCommand:
    """`engine` is the record's, with its models. `variantkit` is how a shell starts this one, on this home."""
    example = engine.example
    others, model_files = _without_model(example.args if example else (), engine.flags_for(None))
    # Packed binaries lose the recipe's example if their default program is another.
    is_by_name = bool(engine.models and engine.flags_for(None) and (example or not engine.foreign))
    as_written = example.args if example else ["--help"]
    words = others if is_by_name else as_written
    shell, folder = SYSTEM.target.shell, through_link(launcher.parent / "current") / SAMPLES
    samples = {word: SYSTEM.plain_path(folder / word) for word in words if record.holds(f"{SAMPLES}/{word}")}
    rest = [str(samples.get(word, word)) for word in words]
    if engine.models and is_by_name:
        text = f"{variantkit} {shell.words(['run', engine.name, *_words_of_run(engine, engine.models[0].name, rest)])}"
    else:
        text = shell.command([str(launcher), *rest])
    if example and example.stdin:
        text = f"{shell.printing(example.stdin)} | {text}"
    missing = [word for word in words if word in (engine.samples or ()) and word not in samples]
    return ExampleCommand(text, missing if is_by_name else [*model_files, *missing])
