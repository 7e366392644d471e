"""`build --keep-going`: a part that fails does not lose the rest of its job."""

import pytest
from support import engines, rocm_layouts
from support.tools import vk, vk_json

pytestmark = pytest.mark.long


def build(project, parts, out, *extra, **options):
    arguments = ["qwentts", "--project", project, "--parts", parts, "--quick", "--keep-going", "--out", out]
    return vk("build", *arguments, *extra, **options)


def published_parts(project, out):
    places = [f"oci:{out.with_name('registry')}", "--from", f"oci:{out}"]
    copied = vk_json("publish", "qwentts", *places, "--project", project, "--parts-only")["copied"]
    return {label.split()[0] for label in copied}


@pytest.fixture
def project(tmp_path):
    """Its compiler cannot build `sse42`."""
    project = engines.standin_project(tmp_path / "project")
    (project / "variants.toml").write_text('format = 1\n[cpu.x86_64.sse42]\ncflags = ["-mno-such-thing"]\n')
    return project


def test_with_no_part_finished_there_is_nothing_to_publish(project, tmp_path):
    build(project, "sse42", tmp_path / "out", status=1)
    assert published_parts(project, tmp_path / "out") == set()


def test_every_failure_is_reported_and_the_rest_can_be_published(project, tmp_path):
    for directory in ("index", "wheels"):
        (tmp_path / directory).mkdir()
    digests = rocm_layouts.wheels(tmp_path / "index", tmp_path / "wheels")
    rocm_layouts.amd_toolchain(project, digests)
    parts = "rocblas-gfx908,rocm-runtime,sse42,rocblas-gfx1030"  # the index has no wheel for gfx908

    with rocm_layouts.served(tmp_path / "index") as index:
        env = {"VARIANTKIT_VENDOR_INDEX": index.url}
        done = build(project, parts, tmp_path / "out", "--toolchain", "amd", env=env, status=1)

    assert "2 of 4 parts failed:\n  rocblas-gfx908:" in done.stderr, done.stderr
    assert "cannot compile sse42" in done.stderr.partition("parts failed:")[2]
    assert published_parts(project, tmp_path / "out") == {"rocm-runtime", "rocblas-gfx1030"}
