"""What launchers set, and what an install for Windows gets in place of scripts."""

import pytest
from support.small_releases import engine_of, part_named

from variantkit.errors import IntegrityError
from variantkit.launcher.environment import Setting, environment
from variantkit.launcher.files import LAUNCHER_SETTINGS, generated_files, launcher_copies
from variantkit.model.base import digest_of
from variantkit.model.install.record import GpuLaunch, InstallPlan, Launch, StoredPart
from variantkit.model.recipe.run import Run
from variantkit.model.release.part import FileRecord

PROGRAMS = ("whisper-cli", "variantkit-selftest", "variantkit-launcher")


def plan_with(programs):
    files = [FileRecord(path=f"lib/{name}.exe", size=0, digest=digest_of(b""), executable=True) for name in programs]
    core, level = (part_named(name, platform="windows/x86_64") for name in ("core", "x64"))
    gpu = part_named("cuda12", platform="windows/x86_64", kind="gpu", runtime="cuda")
    launch = GpuLaunch(
        part=gpu.key, backend="CUDA", env={"A": "0"}, visible=("A", "B"), lasting_names=("x",), path_env={"C": "lib/c"}
    )
    parts = [
        StoredPart(part=part, layers={digest_of(b""): files if part is core else ()}) for part in (core, level, gpu)
    ]
    return InstallPlan(engine=engine_of(), parts=parts, launch=Launch(cpus=(level.key,), gpu=launch))


def test_the_settings_hold_what_a_script_would():
    written = generated_files(plan_with(PROGRAMS), "1-1.0-1")
    assert written.keys() == {"lib/variantkit.conf", LAUNCHER_SETTINGS}
    assert written[LAUNCHER_SETTINGS].splitlines() == [
        *("format 1", "default whisper-cli.exe", "check variantkit-selftest.exe"),
        *("unless A B", "env A 0", "env VARIANTKIT_DEVICES x", "always", "path C lib/c"),
    ]


def test_an_exports_model_is_passed_as_run_would_pass_it():
    run = Run(no_model_with=["-m", "$MODEL"], programs={"whisper-cli": {"args": ["--prompt", 'a "b"']}})
    engine = engine_of().model_copy(update={"run": run, "model_flags": ("-m",)})
    plan = plan_with(PROGRAMS).model_copy(update={"engine": engine}).changing_launch(model=("models/a b.bin",))
    assert generated_files(plan, "1-1.0-1")[LAUNCHER_SETTINGS].splitlines()[-7:] == [
        *("program whisper-cli.exe", "unless-variable MODEL", "unless-argument -m"),
        *("word -m", "file models/a b.bin", "word --prompt", r'word "a \"b\""'),
    ]


@pytest.mark.parametrize(("program", "foreign"), [("llama-server", True), ("llama-server", False), ("other", True)])
def test_only_a_packed_llama_server_is_told_to_keep_to_local_origins(program, foreign):
    plan = plan_with([program]).model_copy(update={"engine": engine_of().model_copy(update={"foreign": foreign})})
    setting = Setting(["LLAMA_ARG_CORS_ORIGINS"], {"LLAMA_ARG_CORS_ORIGINS": "localhost"})
    assert (setting in environment(plan)) == (foreign and program == "llama-server")


def test_each_launcher_is_a_copy_of_the_cores():
    copies = {path: file.path for path, file in launcher_copies(plan_with(PROGRAMS)).items()}
    paths = ("run.exe", "bin/whisper-cli.exe", "bin/variantkit-selftest.exe")
    assert copies == dict.fromkeys(paths, "lib/variantkit-launcher.exe")
    with pytest.raises(IntegrityError, match="has no lib/variantkit-launcher"):
        launcher_copies(plan_with(PROGRAMS[:2]))
