"""What a recipe's `[run]` table makes of a user's arguments."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from variantkit.cli.quick_run import RunWords
from variantkit.config.project import Project
from variantkit.launcher.run_rules import RunRules, sound_format

RUNS = {name: Project.load().recipe(name).run.model_dump() for name in ("llama", "whisper")}


def rules(line):
    program, *words = line.split()
    given = RunWords.read(words)
    return RunRules(RUNS[program.partition("-")[0]], program, given.passed_on, is_exact=given.is_exact)


@pytest.mark.parametrize(
    "line",
    ["whisper-cli a.m4a", "whisper-cli -- -f a.wav", "whisper-server --port 1", "llama-server", "llama-cli -p a"],
)
def test_a_program_that_lacks_a_model_gets_the_default(line):
    assert rules(line).wants_default_model


@pytest.mark.parametrize(
    "line",
    [
        *("whisper-cli", "whisper-cli -m own a.wav", "whisper-cli @arguments", "whisper-cli -l de", "whisper-quantize"),
        *("llama-server --", "llama-server --port 1", "llama-cli -hf o/r", "llama-cli --fim-qwen-3b-default"),
    ],
)
def test_a_command_that_works_without_the_default_model_gets_none(line):
    assert not rules(line).wants_default_model


def test_a_model_in_the_environment_or_in_the_engines_usual_place_wins(monkeypatch, tmp_path):
    monkeypatch.setenv("LLAMA_ARG_MODEL", "own.gguf")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "models/ggml-base.en.bin").touch()
    assert not rules("llama-server").wants_default_model
    assert not rules("whisper-cli a.wav").wants_default_model


def test_outputs_are_named_after_the_inputs_that_the_user_left_unnamed():
    found = rules("whisper-cli -otxt a.m4a --prompt b.m4a -f c.m4a -of first -t 2 d.m4a")
    assert found.output_names() == ["--output-file", "c.m4a", "--output-file", "d.m4a"]


@given(st.lists(st.sampled_from(["--", "--model", "--model=a", "--offline", "-f", "-", "a", ""])))
def test_what_follows_the_separator_reaches_the_engine_unchanged(words):
    assert RunWords.read(["--", *words]).passed_on == words
    assert set(RunWords.read(words).passed_on) <= set(words)


@given(st.sampled_from([b"", b"RIFF0000WAVE", b"RIFF0000WAVEfmt ", b"OggS", b"\xff"]), st.binary(max_size=40))
def test_any_start_of_a_file_is_of_one_format_or_none(magic, rest):
    possible = {b"RIFF": "wav", b"RF64": "wav", b"OggS": "vorbis", b"fLaC": "flac"}.get((magic + rest)[:4], "mp3")
    assert sound_format(magic + rest) in (None, possible)
