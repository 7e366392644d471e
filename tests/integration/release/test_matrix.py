"""`matrix` against a real registry that holds releases of a few bytes, under the keys that their recipes plan."""

import pytest
from support.small_releases import packed
from support.tools import REPOSITORY, vk, vk_json

from variantkit.config.project import Project
from variantkit.model.install.settings import Settings
from variantkit.model.release.engine import Engine
from variantkit.oci.connect import open_destination
from variantkit.oci.layout import Layout
from variantkit.parts.packer import add_to_release
from variantkit.release.ci.matrix_table import release_parts

pytestmark = pytest.mark.long

MATRIX = '[matrix]\nengines = ["whisper", "llama"]\nplatforms = ["linux/x86_64"]\ncpu = ["sse42"]\ngpu = []\n'


@pytest.fixture
def project(tmp_path):
    directory = tmp_path / "project"
    (directory / "recipes").mkdir(parents=True)
    (directory / "variants.toml").write_text(MATRIX)
    for name in ("whisper", "llama"):
        (directory / f"recipes/{name}.toml").write_text((REPOSITORY / f"recipes/{name}.toml").read_text())
    return directory


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def planned_parts(project, engine):
    return [each.part for each in release_parts(Project.load(project), engine, "portable")]


def upload_parts(project, engine, reference):
    destination = open_destination(reference, Settings())
    for part in planned_parts(project, engine):
        packed(destination, part)


def publish(project, engine, reference):
    upload_parts(project, engine, reference)
    return vk_json("publish", engine, reference, "--from", reference, "--project", project)["release"]


def matrix(project, reference, *arguments):
    return vk_json("matrix", "--project", project, "--registry", reference, *arguments)


def test_changed_recipes_need_a_new_revision_and_are_named_together(project, repository):
    releases = {engine: publish(project, engine, repository) for engine in ("whisper", "llama")}
    assert matrix(project, repository)["jobs"] == []

    edit(project / "recipes/whisper.toml", "GGML_LLAMAFILE = true", "GGML_LLAMAFILE = false")
    edit(project / "recipes/llama.toml", '"model.gguf"', '"other.gguf"')
    edit(project / "variants.toml", '["sse42"]', '["haswell"]')
    refusal = vk("matrix", "--project", project, "--registry", repository, status=2).stderr

    levels = "adds haswell (linux/x86_64); drops sse42 (linux/x86_64)"
    assert f"whisper-{releases['whisper']}: the plan has other inputs for x64 (linux/x86_64); {levels}\n" in refusal
    assert f"llama-{releases['llama']}: the plan {levels}; changes `example`\n" in refusal
    assert "raise `revision`" in refusal

    for engine in releases:
        edit(project / f"recipes/{engine}.toml", "revision = ", "revision = 1")
    jobs = matrix(project, repository)["jobs"]
    assert {job["engine"]: job["parts"] for job in jobs} == {"whisper": "x64,haswell", "llama": "haswell"}


def test_a_build_directory_is_not_a_published_release(project, tmp_path):
    layout, (core, *_) = Layout(tmp_path / "out"), planned_parts(project, "whisper")
    add_to_release(layout, Engine.of(Project.load(project).recipe("whisper")), core.family, [packed(layout, core)])

    assert [job["parts"] for job in matrix(project, f"oci:{tmp_path / 'out'}", "whisper")["jobs"]] == ["x64,sse42"]


def test_publish_wants_no_part_that_is_excluded(project, repository):
    whole = (project / "variants.toml").read_text()
    (project / "variants.toml").write_text(f'{whole}[[matrix.exclude]]\nengine = "whisper"\npart = "sse42"\n')
    publish(project, "whisper", repository)

    (project / "variants.toml").write_text(whole)
    assert "sse42" in vk("publish", "whisper", repository, "--from", repository, "--project", project, status=2).stderr


def test_a_yanked_release_is_left_out(project, repository):
    release = publish(project, "whisper", repository)
    vk("yank", f"whisper@{release}", repository, "--reason", "it hangs")

    assert f"Leaving out whisper-{release}" in vk("matrix", "--project", project, "--registry", repository).stderr
    plan = matrix(project, repository)
    assert plan["engines"] == [each["engine"] for each in plan["verify"]] == ["llama"]


def test_a_claim_keeps_prune_off_the_parts_that_the_plan_counts_on(project, tmp_path):
    reference = f"oci:{tmp_path / 'repository'}"
    for engine in ("whisper", "llama"):
        upload_parts(project, engine, reference)

    assert matrix(project, reference, "whisper", "--claim")["jobs"] == []
    vk("prune", reference)

    assert [job["engine"] for job in matrix(project, reference)["jobs"]] == ["llama"]


def test_a_claim_needs_a_repository_and_a_channel_must_suit(project):
    assert "--registry" in vk("matrix", "--project", project, "--claim", status=2).stderr
    assert "cannot name a channel" in vk("matrix", "--project", project, "--channel", "v2", status=2).stderr

    version = Project.load(project).recipe("whisper").version
    edit(project / "recipes/whisper.toml", f'version = "{version}"', 'version = "2.0rc1"')
    assert "is a pre-release" in vk("matrix", "--project", project, "--channel", "stable").stderr
    assert not vk("matrix", "--project", project, "--channel", "nightly").stderr
