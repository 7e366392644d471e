"""The current code exports what a released commit published, and replaces what one exported."""

import json

from promises.homes import backend_of
from promises.releases import FIRST, SECOND, only
from support.tools import run


def exporting(source, out, form="dir"):
    return ["export", "qwentts", "--format", form, "--from", source, "--out", out]


@only(FIRST)
def test_a_core_with_no_launch_table_is_exported_with_one_gpu_part_and_refused_with_two(new, stored, tmp_path):
    export, launcher = exporting(stored.ref("signed-1"), tmp_path / "out"), tmp_path / "out/run.sh"

    new(*export, "--gpu", "cuda,rocm", status=3)
    new(*export, "--gpu", "cuda")

    assert {"libggml-cpu-x64.so", "libggml-cpu-sse42.so"} <= {path.name for path in tmp_path.glob("out/lib/*")}
    assert backend_of(launcher, env=stored.cards()) == "CUDA0"
    run(launcher, env={"STANDIN_CUDA": "gone"}, status=69)


@only(SECOND)
def test_a_released_loader_reads_the_launch_table_of_a_new_export(new, stored, tmp_path):
    new(*exporting(stored.ref("signed-1"), tmp_path / "out"), "--gpu", "cuda,rocm,none")

    assert backend_of(tmp_path / "out/run.sh", env=stored.cards("61,75")) == "CUDA0"
    assert backend_of(tmp_path / "out/run.sh", env=stored.cards("61")) == "CPU"


@only(SECOND)
def test_exporting_again_replaces_the_exports_files_and_leaves_the_users(old, new, stored, tmp_path):
    out = tmp_path / "out"
    old(*exporting(stored.ref("signed-1"), out), "--gpu", "cuda,rocm,none")
    (out / "lib/mine.gguf").write_text("the user's own")
    assert list(out.rglob("*rocblas*"))

    new(*exporting(stored.ref("signed-2"), out), "--gpu", "cuda,none")

    listing = json.loads((out / "export.json").read_bytes())
    assert (listing["engine"], listing["release"]) == ("qwentts", "2026.8-2")
    assert [path for path in out.rglob("*") if path.is_file() and "rocblas" in str(path.relative_to(out))] == []
    assert (out / "lib/mine.gguf").read_text() == "the user's own"
    assert backend_of(out / "run.sh", env=stored.cards()) == "CUDA0"


@only(SECOND)
def test_an_export_of_another_engine_is_not_replaced(old, new, stored, tmp_path):
    old("export", "other", "--format", "dir", "--from", stored.ref("packed"), "--out", tmp_path / "out")

    new(*exporting(stored.ref("signed-1"), tmp_path / "out"), status=2)

    assert backend_of(tmp_path / "out/bin/qwen-tts") == "CPU"


@only(SECOND)
def test_an_exported_image_survives_prune_and_is_replaced_without_force(old, new, stored, repository):
    def digest():
        entries = json.loads((repository / "index.json").read_bytes())["manifests"]
        tags = {each.get("annotations", {}).get("org.opencontainers.image.ref.name"): each for each in entries}
        return tags["speech-image"]["digest"]

    reference = stored.put("signed-2", repository)
    options = ["--base", stored.ref("base"), "--gpu", "none"]
    old(*exporting(stored.ref("signed-1"), f"{reference}:speech-image", "image"), *options)
    before = digest()

    new("prune", reference, "--keep", "1")
    assert digest() == before
    new(*exporting(reference, f"{reference}:speech-image", "image"), *options)
    assert digest() != before
