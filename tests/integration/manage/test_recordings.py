"""`variantkit run whisper FILE`, with what phones and meeting programs save."""

import os
import re
import shutil
import sys

import pytest
from support import engines
from support.terminal import on_terminal
from support.tools import BUILD_CACHE, need, run, vk

from variantkit.config.project import Project

QUICKLY = ("-bs", "1", "-ac", "768")
VIDEO = ("-f", "lavfi", "-i", "color=s=64x64:r=1", "-shortest")
SAVED_AS = {"m4a": (), "opus": (), "mp4": VIDEO, "webm": VIDEO}
AMR_SILENCE = b"#!AMR\n" + (b"\x3c" + bytes(31)) * 50
"""Debian's ffmpeg cannot write AMR."""


def recording(path, *options, seconds=11):
    need("ffmpeg")
    run("ffmpeg", "-v", "error", "-t", seconds, "-i", engines.speech(), *options, f"file:{path}")
    return path


def reader(tmp_path, script):
    """Stands where the engine would start, and gets its arguments."""
    (tmp_path / "reader").write_text(script)
    return {"VARIANTKIT_RUNNER": f"{sys.executable} {tmp_path / 'reader'}"}


@pytest.mark.usefixtures("installed")
def test_a_memo_is_transcribed_with_the_default_model_and_names_its_outputs(whisper_hub, tmp_path):
    recording(tmp_path / "it's a: memo.m4a")

    done = vk("run", "whisper", "it's a: memo.m4a", "-otxt", *QUICKLY, cwd=tmp_path, env={"TMPDIR": tmp_path})

    assert engines.JFK in done.stdout.replace(",", "")
    assert engines.JFK in (tmp_path / "it's a: memo.m4a.txt").read_text().replace(",", "")
    assert re.search(r"To download: .*small.* \(.*\d+ MB\)", done.stderr)
    assert "whisper_init" not in done.stderr
    assert whisper_hub.downloads == ["ggml-small.bin"]
    assert not list(tmp_path.glob("variantkit-*"))


@pytest.mark.long
@pytest.mark.usefixtures("installed", "whisper_hub")
def test_the_language_is_detected(tmp_path):
    need("espeak-ng")
    run("espeak-ng", "-v", "de", "-s", "130", "-w", tmp_path / "de.wav", "Guten Morgen. Ich habe heute keine Zeit.")
    assert "keine zeit" in vk("run", "whisper", tmp_path / "de.wav", "-bs", "1").stdout.lower()


@pytest.mark.usefixtures("installed")
def test_each_format_reaches_the_engine_as_a_whole_wav(tmp_path):
    files = [recording(tmp_path / f"a.{ending}", *options, seconds=1) for ending, options in SAVED_AS.items()]
    files.append(recording(tmp_path / "opus.ogg", "-c:a", "libopus", seconds=1))
    files.append(shutil.copy(files[0], tmp_path / "misnamed.wav"))
    (tmp_path / "a.amr").write_bytes(AMR_SILENCE)
    script = (
        "import sys, wave\nfor path in filter(lambda word: word.startswith('/dev/fd/'), sys.argv):\n"
        "  print((sound := wave.open(path)).getframerate(), round(sound.getnframes() / 16000))"
    )

    said = vk("run", "whisper", "-m", "x", *files, tmp_path / "a.amr", env=reader(tmp_path, script)).stdout

    assert said.splitlines() == ["16000 1"] * 7


@pytest.mark.usefixtures("installed")
def test_a_file_that_holds_no_sound_is_refused_before_a_model_is_pulled(hub, tmp_path):
    private = recording(tmp_path / "private.m4a", seconds=1)
    run("ffmpeg", "-v", "error", "-f", "lavfi", "-i", "color=s=64x64:d=1", tmp_path / "silent.mp4")
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{private}\n{hub.url}/a.aac\n#EXT-X-ENDLIST\n"
    contents = {"text.m4a": b"no sound", "empty.m4a": b"", "cut.m4a": private.read_bytes()[:2000]}
    contents |= {"list.m3u8": playlist.encode(), "joined.m4a": b"ffconcat version 1.0\nfile private.m4a\n"}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    causes = {"text.m4a": "as audio", "empty.m4a": "is empty", "cut.m4a": "as audio", "silent.mp4": "holds no sound"}
    causes |= {"list.m3u8": "playlist", "joined.m4a": "playlist", "lost.m4a": "There is no file"}

    for name, cause in causes.items():
        assert cause in vk("run", "whisper", name, cwd=tmp_path, status=2).stderr
    assert hub.requests == []


@pytest.mark.usefixtures("installed")
def test_the_engine_itself_fails_on_what_it_cannot_read(launcher, tmp_path):
    (tmp_path / "text.wav").write_text("no sound")
    for arguments in ([tmp_path / "text.wav"], ["--no-such-flag"], ["-l", "xx", engines.speech()]):
        assert "error: " in run(launcher, "-m", engines.weightless_model(), *arguments, status=1).stderr


@pytest.mark.usefixtures("installed")
def test_the_recipe_knows_which_flags_take_no_value(launcher):
    source = (engines.source_tree("whisper") / "examples/cli/cli.cpp").read_text()
    branches = re.findall(r"if \( *(arg == .*?)\) *\{(.*)", source)
    switches = {flag for flags, body in branches if "ARGV_NEXT" not in body for flag in re.findall(r'"(-\S+)"', flags)}
    listed = Project.load().recipe("whisper").run.programs["whisper-cli"].audio.switches
    assert set(listed) == switches - {"-h", "--help", "--version"}
    assert all(flag in run(launcher, "--help").text for flag in ("--output-file", "--no-prints"))


@pytest.mark.usefixtures("installed")
def test_the_config_names_another_default_model(hub, tmp_path):
    hub.files["ggerganov/whisper.cpp/ggml-base.en.bin"] = b"English"
    (tmp_path / "config.toml").write_text('format = 1\n[models]\nwhisper = "base.en"\n')
    env = {"VARIANTKIT_CONFIG": tmp_path / "config.toml", "VARIANTKIT_RUNNER": "echo"}
    said = vk("run", "whisper", engines.speech(), env=env).stdout
    assert "ggml-base.en.bin" in said
    assert "--language" not in said
    (tmp_path / "config.toml").write_text('format = 1\n[models]\nwhisper = "tiyn"\n')
    assert "config.toml names the default" in vk("run", "whisper", engines.speech(), env=env, status=2).stderr


@pytest.mark.usefixtures("installed")
def test_variantkits_options_work_after_the_file_too(hub):
    assert "--offline fetches nothing" in vk("run", "whisper", engines.speech(), "--offline", status=1).stderr
    assert "--model needs a value" in vk("run", "whisper", engines.speech(), "--model", status=2).stderr
    said = vk("run", "whisper", "--offline", "-m", "lost", engines.speech(), status=3).stderr
    assert "failed to open 'lost'" in said
    assert hub.requests == []


@pytest.mark.usefixtures("installed")
def test_a_model_that_is_here_starts_without_the_parser_until_it_changes(hub):
    hub.files["ggerganov/whisper.cpp/ggml-tiny.bin"] = b"tiny"
    command = [sys.executable, "-X", "importtime", "-m", "variantkit", "run", "whisper", "--model", "tiny"]
    path = vk("pull", "whisper", "tiny").stdout.strip()

    quick = run(*command, engines.speech(), env={"VARIANTKIT_RUNNER": "echo"})
    assert path in quick.stdout
    assert not re.search("typer|pydantic|huggingface", quick.stderr)

    os.truncate(path, 2)
    run(*command, engines.speech(), env={"VARIANTKIT_RUNNER": "echo"})
    assert os.stat(path).st_size == len(b"tiny")  # noqa: PTH116


def test_on_a_terminal_a_missing_engine_is_offered(whisper_parts, launcher):
    assert "Run: variantkit install whisper" in vk("run", "whisper", "memo.m4a", status=2).stderr
    env = {"VARIANTKIT_REGISTRY": f"oci:{whisper_parts}"}
    status, shown = on_terminal("run", "whisper", "--version", typed="y\n", env=env)
    assert status == 0
    assert any("Install it now?" in line for line in shown)
    assert launcher.exists()


@pytest.mark.builds
@pytest.mark.usefixtures("installed", "whisper_hub")
def test_ffmpeg_is_fetched_where_there_is_none_and_a_large_video_takes_no_more_memory(tmp_path):
    def peak_kilobytes(video):
        done = run(shutil.which("time"), "-f", "%M", *command, video, env=bare | {"VARIANTKIT_RUNNER": "/bin/true"})
        return int(done.stderr.split()[-1])

    need("time")
    command, bare = [sys.executable, "-m", "variantkit", "run", "whisper"], BUILD_CACHE | {"PATH": tmp_path / "bin"}
    small = recording(tmp_path / "small.mov", *VIDEO)
    large = recording(tmp_path / "large.mov", "-f", "lavfi", "-i", "color=s=1920x1080", "-shortest", "-c:v", "v210")

    assert engines.JFK in run(*command, small, *QUICKLY, env=bare).stdout.replace(",", "")
    assert large.stat().st_size > 1 << 30
    assert peak_kilobytes(large) < peak_kilobytes(small) + 50_000


@pytest.mark.usefixtures("installed")
def test_a_user_can_see_that_whisper_reaches_the_kernels(launcher):
    told = run(launcher, "-m", engines.model("whisper"), engines.speech(), *QUICKLY, env={"VARIANTKIT_SHOW_KERNELS": 1})
    for operator in ("MUL_MAT f16", "FLASH_ATTN_EXT f16"):
        assert told.stderr.count(f"variantkit: {operator}: own kernel") == len(("rows", "panels"))
