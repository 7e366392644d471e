"""What a MODEL means, and how `run` tells its own options from the engine's."""

from pathlib import Path

import pytest
from support.small_releases import engine_of

from variantkit import api
from variantkit.cli.quick_run import RunWords
from variantkit.config.project import Project
from variantkit.manage.example import example_command
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.record import InstallRecord, Launch, Origin
from variantkit.model.release.engine import Engine
from variantkit.oci.spec import compact_json
from variantkit.reporter import SILENT
from variantkit.system.machine import pasteable
from variantkit.weights.models import pull


def built_in(name):
    return Engine.of(Project.load().recipe(name))


@pytest.mark.parametrize("name", Project.load().engines())
def test_listed_models_suit_their_engine_and_keep_their_order_in_an_index(name):
    engine = built_in(name)
    flags = [engine.flags_for(program) for program in engine.programs]
    assert {len(each) for each in (*flags, *(model.files for model in engine.models))} == {engine.inference.model_count}
    assert set(engine.model_flags_by_program or ()) <= set(engine.programs)
    assert [model.name for model in Engine.model_validate_json(compact_json(engine)).models] == [
        *Project.load().recipe(name).models
    ]


def test_a_recipe_with_no_flags_shows_them_in_its_short_run():
    inference = built_in("qwentts").inference
    assert engine_of().model_copy(update={"inference": inference}).flags_for(None) == ("--model", "--codec")


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("base.eng", "Did you mean 'base.en'?"),
        ("./base.en", "no model file ./base.en."),
        (Path("base.en"), "no model file base.en."),
        ("", "a name (base.en, tiny"),
        ("x" * 5000, "Give a file"),
        ("hf:owner", "hf:OWNER/REPO"),
        ("hf:owner/repo/../file", "hf:OWNER/REPO/FILE"),
        ("hf:owner--a/b/file", "hf:OWNER/REPO/FILE"),
        ("https://huggingface.co/o/r/blob/main/a/b.gguf?download=true", "Write it as hf:o/r/a/b.gguf"),
        (7, "`model` cannot be 7"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_model_is_refused_before_any_download(model, said):
    with pytest.raises(api.InputError) as raised:
        api.pull("whisper", model)
    assert said in f"{raised.value.message} {raised.value.hint}"


def test_files_are_counted_before_any_download():
    with pytest.raises(api.InputError, match="takes 2 model files, not 3"):
        pull(built_in("qwentts"), ["0.6b-base", "hf:o/r/f"], SILENT, count=2)


def test_a_file_wins_over_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny").touch()
    assert api.pull("whisper", "tiny") == (tmp_path / "tiny",)


@pytest.mark.parametrize(
    ("words", "models", "passed_on"),
    [
        ("-- --model a", "", "--model a"),
        ("--model file -- -- x", "file", "-- x"),
        ("--model=a --offline --model b", "a b", ""),
        ("--model name -f x", "name", "-f x"),
        ("--model file --codec file", "", "--model file --codec file"),
        ("--offline -hf o/r", "", "--offline -hf o/r"),
        ("-f x --model name", "name", "-f x"),
        ("-f x --model file", "", "-f x --model file"),
        ("-f x --model lost.bin", "", "-f x --model lost.bin"),
    ],
)
def test_run_takes_only_its_own_options(tmp_path, monkeypatch, words, models, passed_on):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    read = RunWords.read(words.split())
    assert not read.lacks_model
    assert (read.models, read.passed_on) == (models.split(), passed_on.split())


@pytest.mark.parametrize(
    ("name", "changes", "text", "own_files"),
    [
        ("llama", {}, "vk run llama", []),
        (
            "qwentts",
            {},
            f"echo {pasteable('Hello there.')} | vk run qwentts -- --lang English -o out.wav",
            [],
        ),
        ("whisper", {}, "vk run whisper speech.wav", ["speech.wav"]),
        ("llama", {"models": None}, "launcher -m model.gguf", ["model.gguf"]),
        ("llama", {"example": None, "foreign": True}, "launcher --help", []),
    ],
)
def test_the_printed_command_says_which_files_are_the_users_own(name, changes, text, own_files):
    engine = built_in(name).model_copy(update=changes)
    record = InstallRecord(
        id="1", engine=engine, parts=(), launch=Launch(cpus=()), origin=Origin(), request=Preferences()
    )
    command = example_command(record, engine, Path("launcher"), "vk")
    assert (command.text, command.own_files) == (text, own_files)
