"""`export --format localai`: real exported folders, moved, and started as LocalAI starts them."""

import json
import shutil
import struct
import wave
from pathlib import Path

import pytest
import yaml
from support import engines, localai, releases
from support.hosts import host_file
from support.tools import BUILD_CACHE, compile_c, emulated, in_mount, need, run, snapshot, vk

from variantkit import api
from variantkit.config.project import Project

pytestmark = pytest.mark.long

BARE = {"PATH": "/nowhere", "HOME": None, "VARIANTKIT_HOME": None, "VARIANTKIT_CACHE": None}
LOCALES = dict.fromkeys(("LANG", "LC_ALL", "LC_CTYPE"))
NANOSECONDS = 10**9


def export(engine, out, *extra, env=None, **options):
    return vk("export", engine, "--format", "localai", "--out", out, *extra, env=BUILD_CACHE | (env or {}), **options)


def exported_and_moved(root, engine, *extra, **options):
    export(engine, root / "first place", *extra, **options)
    (root / 'it\'s "$here": a;b').mkdir()
    return (root / "first place").rename(root / 'it\'s "$here": a;b' / engine)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory, whisper_parts):
    return exported_and_moved(tmp_path_factory.mktemp("localai"), "whisper", "--from", f"oci:{whisper_parts}")


@pytest.fixture(scope="module")
def jfk():
    return engines.speech()


@pytest.fixture(scope="module")
def weightless():
    return engines.weightless_model()


def test_a_moved_whisper_folder_transcribes_read_only_and_with_no_python(whisper, jfk):
    in_mount("true", "true")  # skips where there are no mount namespaces
    mounting = 'PATH=/usr/bin:/bin mount -o bind,ro "$PWD" "$PWD" && cd "$PWD" && [ ! -w . ] && exec "$@"'
    read_only = [shutil.which("unshare"), "-rm", "/bin/sh", "-c", mounting, "sh"]
    with localai.started(whisper, token="secret", env=BARE, before=read_only) as backend:
        result = backend.load(engines.model("whisper")).call("AudioTranscription", dst=str(jfk), language="en")
        mapped = Path(f"/proc/{backend.process.pid}/maps").read_text()

    assert engines.JFK in result.text
    assert 10 * NANOSECONDS < result.segments[-1].end <= 11 * NANOSECONDS
    assert (f"{whisper}/bridge/lib/" in mapped, f"{whisper}/lib/" in mapped) == (True, False)


def short_sighted(model, positions, target):
    """The same weights with a window of `positions` times 20 ms: thirty seconds take an emulator many minutes."""
    content, name = bytearray(model.read_bytes()), b"encoder.positional_embedding"
    start = content.index(name)
    width, all_positions = struct.unpack_from("<2i", content, start - 8)
    for offset in (8, start - 4):
        struct.pack_into("<i", content, offset, positions)
    del content[start + len(name) + 4 * width * positions : start + len(name) + 4 * width * all_positions]
    target.write_bytes(content)
    return target


@pytest.mark.builds
def test_the_same_folder_transcribes_as_denverton(whisper, jfk, tmp_path):
    with wave.open(str(jfk)) as whole, wave.open(str(tmp_path / "start.wav"), "wb") as start:
        start.setparams(whole.getparams())
        start.writeframes(whole.readframes(int(2.5 * whole.getframerate())))
    model = short_sighted(engines.model("whisper"), 256, tmp_path / "model.bin")
    runner = emulated("Denverton")["VARIANTKIT_RUNNER"].replace("qemu-x86_64", shutil.which("qemu-x86_64"))

    with localai.started(whisper, env=BARE | {"VARIANTKIT_RUNNER": runner}) as backend:
        result = backend.load(model).call("AudioTranscription", dst=str(tmp_path / "start.wav"), language="en")
        emulators = [Path(f"/proc/{pid}/exe").readlink().name for pid in (backend.process.pid, backend.engine()[0])]
        assert "libggml-cpu-sse42.so" in backend.log

    assert "my fellow American" in result.text
    assert all(name.startswith("qemu-x86_64") for name in emulators)


@pytest.mark.builds
def test_a_moved_llama_folder_streams_an_answer_with_no_python(tmp_path, best_level):
    folder = exported_and_moved(tmp_path, "llama", "--toolchain", "portable", "--cpu", best_level, "--no-page")
    question = {
        "UseTokenizerTemplate": True,
        "Messages": [{"role": "user", "content": "What is the capital of France?"}],
    }

    with localai.started(folder, env=BARE) as backend:
        pieces = backend.load(engines.model("llama")).call("PredictStream", Tokens=24, **question)

    assert b"Paris" in b"".join(piece.message for piece in pieces)
    assert len(pieces) > 5
    assert json.loads((folder / "metadata.json").read_text())["alias"] == "llama-cpp"


def test_a_moved_folder_of_the_stand_in_speaks(standin, tmp_path):
    folder = exported_and_moved(tmp_path, "qwentts", *standin[0], "--cpu", "x64", "--gpu", "none", env=standin[1])
    for name in ("talker.gguf", "tokenizer.gguf"):
        (tmp_path / name).write_text("GGUF")

    with localai.started(folder, env=BARE) as backend:
        assert backend.load(tmp_path / "talker.gguf").call("TTS", text="Hi", dst=str(tmp_path / "hi.wav")).success
        header, *pieces = backend.call("TTSStream", text="Hi")

    with wave.open(str(tmp_path / "hi.wav")) as spoken:
        assert json.loads(header.message) == {"sample_rate": spoken.getframerate()}
        assert b"".join(piece.audio for piece in pieces) == spoken.readframes(spoken.getnframes())
    assert len(pieces) == len("Hi")


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "no such locale"}])
def test_python_s_variables_do_nothing_and_the_engine_gets_only_what_localai_gave(
    whisper, weightless, tmp_path, locale
):
    for name in ("sitecustomize.py", "grpc.py", "bridge.py", "libz.so.1", "libffi.so.8"):
        (tmp_path / name).write_text("raise SystemExit(9)")
    names = [
        "PYTHONHOME",
        "PYTHONPATH",
        "PYTHONUSERBASE",
        "PYTHONEXECUTABLE",
        "PYTHONPLATLIBDIR",
        "__PYVENV_LAUNCHER__",
    ]
    given = dict.fromkeys([*names, "LD_LIBRARY_PATH"], str(tmp_path)) | {"PYTHONINSPECT": "1", "PYTHONIOENCODING": "?"}
    before = snapshot(whisper)

    with localai.started(whisper, env=LOCALES | locale | given) as backend:
        engine, _ = backend.load(weightless).engine()
        at_start, inherited = (environment_of(pid) for pid in (backend.process.pid, engine))
        assert f"{whisper}/bridge/" not in Path(f"/proc/{engine}/maps").read_text()

    assert {name: at_start[name] for name in given} == given
    changed = {name for name in at_start | inherited if at_start.get(name) != inherited.get(name)}
    # The bridge sets the first for the engine's sake. Python always unsets the second.
    assert changed == {"GGML_NO_BACKTRACE", "__PYVENV_LAUNCHER__"}
    assert snapshot(whisper) == before


def environment_of(pid):
    variables = Path(f"/proc/{pid}/environ").read_text(errors="replace").split("\0")
    return dict(variable.split("=", 1) for variable in variables if variable)


def test_its_launcher_is_sound_and_works_through_a_link(whisper, tmp_path):
    need("shellcheck", "busybox")
    run("shellcheck", "--shell=sh", whisper / "run.sh")
    (tmp_path / "link").symlink_to(whisper / "run.sh")
    shutil.copy(whisper / "run.sh", tmp_path / "copy")

    assert "--addr" in run("busybox", "sh", "link", "--help", cwd=tmp_path).stdout
    assert "Copy its whole directory" in run(tmp_path / "copy", status=69).stderr


@pytest.mark.usefixtures("whisper")
def test_it_takes_the_place_of_localai_s_own_only_by_force_and_names_a_rival(whisper_parts, tmp_path):
    out, rival = tmp_path / "backends/rocm-whisper", tmp_path / "backends/cpu-whisper"
    for folder in (out, rival):
        folder.mkdir(parents=True)
        (folder / "run.sh").write_text("#!/bin/sh\nexec ./whisper\n")
        (folder / "metadata.json").write_text(json.dumps({"name": folder.name, "alias": "whisper"}))
    theirs, source = snapshot(out), ["--from", f"oci:{whisper_parts}", "--cpu", "x64"]
    assert "--force" in export("whisper", out, *source, status=2).stderr

    done = export("whisper", out, *source, "--force", "--json")

    kept = Path(json.loads(done.stdout)["kept"])
    assert (snapshot(kept), kept.parent.parent) == (theirs, out.parent)
    assert "cpu-whisper also answers to 'whisper'" in done.stderr
    assert sorted(path.parent for path in out.parent.glob("*/run.sh")) == [rival, out]
    assert json.loads((out / "localai.json").read_text())["engine"] == "whisper"


@pytest.mark.usefixtures("whisper")
def test_an_older_release_is_driven_by_the_recipe_if_it_has_the_program(release, tmp_path, monkeypatch):
    monkeypatch.setenv("VARIANTKIT_CACHE", BUILD_CACHE["VARIANTKIT_CACHE"])
    table = release.engine.localai
    source = release.keep("core", "x64").publish(localai=None).ref
    exported = api.export("whisper", format="localai", out=tmp_path / "old", source=source)
    assert json.loads(exported.launcher.with_name("localai.json").read_text())["localai"] == table.model_dump(
        mode="json"
    )

    release.publish(localai=Project.load().recipe("llama").localai)
    assert "has no llama-server" in export("whisper", tmp_path / "new", "--from", source, status=2).stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.usefixtures("whisper")
def test_a_host_that_could_not_start_the_bridge_is_refused(whisper_parts, tmp_path):
    first_opteron = host_file(tmp_path / "host.json", ["sse", "sse2"])
    refusal = export("whisper", tmp_path / "out", "--from", f"oci:{whisper_parts}", "--host", first_opteron, status=3)
    assert "its bridge needs pni" in refusal.stderr


@pytest.mark.builds
def test_a_pushed_image_unpacks_to_the_same_backend_and_has_a_gallery_entry(
    whisper, whisper_parts, registry, repository, weightless, tmp_path
):
    need("skopeo", "umoci")
    source = ["--from", f"oci:{whisper_parts}"]
    (entry,) = yaml.safe_load(export("whisper", repository, *source).stdout)
    assert (entry["name"], entry["alias"]) == ("variantkit-whisper", "whisper")
    assert entry["uri"] == f"oci://{repository}:localai-whisper"

    pulled = f"oci:{tmp_path / 'pulled'}:it"
    env = registry.docker_config(tmp_path / "docker") | {"REGISTRY_AUTH_FILE": tmp_path / "docker/config.json"}
    run("skopeo", "--insecure-policy", "copy", entry["uri"].replace("oci://", "docker://"), pulled, env=env)
    run("umoci", "unpack", "--rootless", "--image", pulled.removeprefix("oci:"), tmp_path / "bundle")
    unpacked = tmp_path / "bundle/rootfs"
    assert snapshot(unpacked) == {path: size for path, size in snapshot(whisper).items() if path != "export.json"}
    with localai.started(unpacked, env=BARE) as backend:
        backend.load(weightless)

    again = json.loads(export("whisper", f"oci:{tmp_path / 'layout'}", *source, "--json").stdout)
    described = json.loads(run("skopeo", "inspect", pulled).stdout)
    assert (again["digest"], described["Os"], described["Architecture"]) == (described["Digest"], "linux", "amd64")
    assert again["gallery_entry"]["alias"] == "whisper"


def test_a_gpu_backend_has_its_vendors_layer_and_tells_of_a_lost_card(release, weightless, tmp_path):
    need("skopeo")
    vendor = compile_c(tmp_path / "libcublas.so.12", "int cublas;", "-shared", "-Wl,-soname,libcublas.so.12")
    code = releases.embedding(".nv_fatbin", releases.cuda_fatbin(tmp_path, "sm_75"))
    module = releases.device_module(tmp_path / "libggml-cuda.so", "CUDA", code, "-Wl,--no-as-needed", vendor)
    runtime = release.put("cuda12-runtime", "runtime", {"lib/libcublas.so.12": vendor})
    release.put(
        "cuda12-sm75", "gpu", {"lib/libggml-cuda.so": module}, runtime="cuda", generation=12, uses=(runtime.key,)
    )
    for out in (tmp_path / "folder", f"oci:{tmp_path / 'image'}"):
        export("whisper", out, "--from", release.ref, "--gpu", "cuda", "--cpu", "x64")
    driver = releases.cuda_driver(tmp_path / "driver")

    with localai.started(tmp_path / "folder", env=driver | {"STANDIN_CARDS": "75"}) as backend:
        assert "libggml-cuda.so" in backend.load(weightless).log
    with localai.started(tmp_path / "folder") as backend:
        assert "lost its GPU" in backend.try_to_load(weightless).message

    config = json.loads(run("skopeo", "inspect", "--config", f"oci:{tmp_path / 'image'}:localai-whisper").stdout)
    titles = [step["created_by"].rpartition(" ")[2] for step in config["history"]]
    assert titles == ["localai-bridge", "cuda12-runtime", "whisper"]
