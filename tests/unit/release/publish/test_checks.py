"""What `publish` takes for the recipe's whole release."""

import pytest
from support.small_releases import MemoryRegistry, Recorder, built, packed, tag_as_newest

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.model.base import key_of
from variantkit.model.release.engine import Engine
from variantkit.release.ci.matrix_table import release_parts
from variantkit.release.publish import PublishOptions, publish
from variantkit.repo.index import Release, find_release

MATRIX = '[matrix]\nplatforms = ["linux/x86_64"]\ncpu = ["haswell"]\ngpu = []\n'


@pytest.fixture
def project(tmp_path):
    (tmp_path / "variants.toml").write_text(MATRIX)
    return Project.load(tmp_path)


def published(project, source, name="whisper", **options):
    reporter = Recorder()
    publish(PublishOptions(name, "portable", **options), project, source, MemoryRegistry(), reporter)
    return reporter.messages


def planned_build(project, provenance=None, **changes):
    source = MemoryRegistry()
    parts = [each.part for each in release_parts(project, "whisper", "portable")]
    parts = [part.model_copy(update={"key": key_of(part.key)} | changes) if changes else part for part in parts]
    release = Release.assemble(
        Engine.of(project.recipe("whisper")), [packed(source, part, provenance=provenance) for part in parts]
    )
    tag_as_newest(source, release.content, release.engine)
    return source


def test_the_recipes_own_build_passes_from_any_toolchain(project):
    assert published(project, planned_build(project)) == []
    assert all("portable toolchain" in each for each in published(project, planned_build(project, toolchain="host")))


@pytest.mark.parametrize("toolchain", ["portable", "host"])
def test_a_build_from_another_source_does_not_pass_as_the_recipes(project, toolchain):
    source = planned_build(project, family="0" * 32, toolchain=toolchain)
    with pytest.raises(InputError, match="not built from the recipe's source"):
        published(project, source)
    assert "not built from the recipe's source" in published(project, source, allow_partial=True)[0]


def test_a_part_with_the_right_name_and_another_key_is_absent(project):
    with pytest.raises(InputError, match=r"Absent from this release: core \(linux/x86_64\), x64"):
        published(project, planned_build(project, toolchain="portable"))


def test_an_engine_with_no_recipe_is_published_if_it_was_packed(project):
    source = built("1.0", name="mine")
    with pytest.raises(InputError, match="no recipe for mine"):
        published(project, source, "mine")
    release = find_release(source, "mine")
    release = release.with_entries(release.entries, engine=release.engine.model_copy(update={"foreign": True}))
    tag_as_newest(source, release.content, release.engine)
    assert not any("recipe" in message for message in published(project, source, "mine"))


@pytest.mark.parametrize(
    ("rebuilds", "new"), [("haswell = 1", {"haswell"}), ('"linux/x86_64/core" = 2', {"core"}), ("", set())]
)
def test_a_rebuild_gives_that_part_alone_a_new_key(project, tmp_path, rebuilds, new):
    before = {each.part.key for each in release_parts(project, "whisper", "portable")}
    recipe = project.recipe_path("whisper").read_text("utf-8")
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/whisper.toml").write_text(f"{recipe}\n[rebuilds]\n{rebuilds}\n")
    after = release_parts(Project.load(tmp_path), "whisper", "portable")
    assert {each.part.name for each in after if each.part.key not in before} == new


def test_a_part_from_before_its_rebuild_is_refused_from_any_toolchain(project, tmp_path):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/whisper.toml").write_text('extends = "whisper"\n[rebuilds]\nhaswell = 2')
    project = Project.load(tmp_path)
    published(project, planned_build(project, {"recipe": {"rebuilds": {"haswell": 2}}}, toolchain="host"))
    with pytest.raises(InputError, match=r"haswell .* was built before"):
        published(project, planned_build(project, {"recipe": {"rebuilds": {"haswell": 1}}}, toolchain="host"))
