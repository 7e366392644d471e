"""`ENGINE@REVISION` from source, with the stand-in engine in upstream's place."""

import shutil

import pytest
from support import engines
from support.revisions import in_place_of
from support.tools import BUILD_CACHE, vk, vk_json

from variantkit.config.project import Project
from variantkit.errors import BuildError, InputError
from variantkit.home.home import Home
from variantkit.install.options import InstallOptions
from variantkit.plan import Planner
from variantkit.reporter import SILENT
from variantkit.sources.overrides import recipe_changes
from variantkit.sources.sources import Sources

QWENTTS = Project.load().recipe("qwentts")
PATCH = "--- a/note\n+++ b/note\n@@ -1 +1 @@\n-{old}\n+patched\n"


def serve(monkeypatch, repository, url=QWENTTS.upstream):
    for name, value in in_place_of(url, repository).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def commits(tmp_path, monkeypatch):
    """Those of a small upstream, oldest first. Its tags are on the first three."""
    repository, made = tmp_path / "upstream", []
    repository.mkdir()
    for number in range(4):
        (repository / "note").write_text(str(number))
        made.append(engines.commit_all(repository))
    engines.git(repository, "tag", "--annotate", "--message", "one", "v1.8.4", made[0])
    for tag, commit in (("b9222", 1), ("v1.9-rc1", 2), ("gguf-v0.17", 2), (f"v{QWENTTS.version}", 2)):
        engines.git(repository, "tag", tag, made[commit])
    serve(monkeypatch, repository)
    return made


def changes_for(text, **options):
    return InstallOptions(f"qwentts@{text}", reference="source", **options).request().origin.changes


@pytest.mark.parametrize(
    ("text", "place", "version"),
    [
        ("1.8.4", 0, "1.8.4"),
        ("v1.8.4", 0, "1.8.4"),
        ("1.8.4-1", 0, "1.8.4"),
        ("b9222", 1, "9222"),
        ("9222", 1, "9222"),
        ("v1.9-rc1", 2, "1.9.rc1"),
        ("gguf-v0.17", 2, None),
    ],
)
def test_a_version_or_a_tag_is_recorded_by_its_commit(commits, text, place, version):
    changes = changes_for(text)
    assert (changes.source.git, changes.source.commit, changes.version) == (QWENTTS.upstream, commits[place], version)


def test_a_commit_may_be_whole_or_short(commits):
    for text in (commits[3], commits[3].upper(), commits[3][:7], f"0.g{commits[3][:7]}-1"):
        assert changes_for(text).source.commit == commits[3]


@pytest.mark.usefixtures("commits")
def test_the_pinned_version_builds_from_the_pin():
    for text in (QWENTTS.version, f"v{QWENTTS.version}", f"{QWENTTS.version}-1", QWENTTS.source.commit[:9], "stable"):
        assert changes_for(text) is None


@pytest.mark.usefixtures("commits")
@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1.8.9", {}, "has no version, tag or commit '1.8.9'"),
        ("abcdef0", {}, "has no version, tag or commit"),
        ("nightly", {}, "has no channels"),
        ("", {}, "is not a version"),
        ("--upload-pack=x", {}, "is not a version"),
        ("1.8.4", {"is_offline": True}, "--offline fetches nothing"),
        ("1.8.4", {"engine_source": "."}, "Both @1.8.4 and --source"),
    ],
)
def test_a_revision_that_cannot_be_had_is_refused(text, options, message):
    with pytest.raises(InputError, match=message):
        changes_for(text, **options)


@pytest.mark.usefixtures("commits")
def test_only_upstreams_own_tag_is_a_version(tmp_path):
    project = Project.load()
    assert recipe_changes(project, "qwentts", "v1.8.4", []).version == "1.8.4"
    assert recipe_changes(project, "qwentts", f"{tmp_path / 'upstream'}@v1.8.4", []).version is None


@pytest.fixture
def paged(tmp_path):
    """A project whose recipe has a page with a patch, and an optional patch."""
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/page.patch").write_text(PATCH.format(old="first"))
    (tmp_path / "recipes/quick.patch").write_text(PATCH.format(old="first").replace("note", "loop"))
    variants = Project.load().variants
    options = "".join(f"option({name})\n" for name in (*variants.options, *variants.cpu_switches))
    files = {"CMakeLists.txt": f"{options}add_executable(own main.c)", "note": "first\n", "loop": "first\n"}
    for name, text in (files | {"LICENSE": "", "ui/package-lock.json": ""}).items():
        (tmp_path / "tree" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "tree" / name).write_text(text)
    (tmp_path / "recipes/own.toml").write_text(
        'format = 1\nname = "own"\nversion = "1"\nprograms = ["own"]\nlicenses = ["LICENSE"]\n'
        'patches = ["page.patch", "quick.patch"]\noptional_patches = ["quick.patch"]\nsource = { path = "../tree" }\n'
        '[page]\ndirectory = "ui"\nnode = "24"\noutput_variable = "A"\nlaunch_variable = "B"\n'
        'licenses = ["LICENSE"]\npatch = "page.patch"\n'
    )
    return Project.load(tmp_path)


def test_no_page_means_no_patch_and_changes_only_the_core(paged):
    with_page, without = (Sources(paged, "own", with_page=each) for each in (True, False))
    assert [(each.tree(SILENT) / "note").read_text() for each in (with_page, without)] == ["patched\n", "first\n"]
    first, second = (Planner.for_any_machine(it.inputs, paged.variants, "linux/x86_64") for it in (with_page, without))
    assert first.core().part.key != second.core().part.key
    assert first.cpu("x64").part.key == second.cpu("x64").part.key


@pytest.mark.parametrize(("file", "kept", "line"), [("note", "quick.patch", "page"), ("loop", "page.patch", "quick")])
def test_another_source_goes_without_a_patch_that_does_not_apply(paged, tmp_path, file, kept, line):
    fork = shutil.copytree(tmp_path / "tree", tmp_path / "fork")
    (fork / file).write_text("second\n")

    done = vk("select", "own", "--project", tmp_path, "--source", fork, "--gpu", "none")

    [warning] = [each for each in done.stderr.splitlines() if "is built without" in each]
    assert f"{line}.patch" in warning
    changed = paged.changing("own", recipe_changes(paged, "own", str(fork), []))
    assert Sources(changed, "own").inputs.recipe.patches == (kept,)
    (tmp_path / "tree" / file).write_text("second\n")
    with pytest.raises(BuildError, match="does not apply"):
        Sources(paged, "own").tree(SILENT)


@pytest.mark.long
def test_a_revision_is_installed_repaired_and_left_for_a_later_pin(standin, home, tmp_path, monkeypatch):
    # The tags are on the stand-in's own commit, so its parts need not be compiled again.
    url, _, commit = engines.standin_source().rpartition("@")
    engines.git(tmp_path, "clone", "--quiet", url, "upstream")
    for tag in ("v1.0", "v3000.1", "b77"):
        engines.git(tmp_path / "upstream", "tag", tag)
    serve(monkeypatch, tmp_path / "upstream")
    options = ["--cpu", "x64", *standin[0]]

    for tag, version in (("b77", "77"), ("v3000.1", "3000.1")):
        assert vk_json("install", f"qwentts@{tag}", *options, env=BUILD_CACHE)["version"] == version
        assert f"stays at {tag}" in vk("upgrade", env=BUILD_CACHE).stderr
        assert Home(home).live("qwentts").engine.version == version

    vk("build", "qwentts@1.0", "--parts", "core", "--quick", *standin[0], "--out", tmp_path / "out", env=BUILD_CACHE)
    assert "qwentts-1.0-1" in (tmp_path / "out/index.json").read_text()

    vk("install", "qwentts@1.0", *options, env=BUILD_CACHE)
    engines.git(tmp_path / "upstream", "tag", "--delete", "v1.0")
    (home / "engines/qwentts/current/lib/qwen-tts").unlink()
    vk("verify", "qwentts", "--repair", env=BUILD_CACHE)
    live = Home(home).live("qwentts")
    assert (live.engine.version, live.origin.changes.source.commit) == ("1.0", commit)

    [upgraded] = vk_json("upgrade", env=BUILD_CACHE)
    assert (upgraded["version"], upgraded["changes"]) == (QWENTTS.version, None)
