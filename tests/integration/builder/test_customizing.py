"""Installs of a changed recipe, and a recipe's page, with the stand-in engine and a small npm project."""

import time

import pytest
from support import engines
from support.hosts import SSE42, host_file
from support.tools import run, vk, vk_json

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.home.home import Home
from variantkit.sources.overrides import other_source

pytestmark = pytest.mark.long

PAGE = """
[page]
directory = "page"
node = "{node}"
output_variable = "PAGE_OUT"
launch_variable = "{variable}"
licenses = ["LICENSE"]
"""


def test_a_tag_or_a_branch_is_pinned_to_its_commit(tmp_path):
    (tmp_path / "file").write_text("first")
    first = engines.commit_all(tmp_path)
    engines.git(tmp_path, "tag", "--annotate", "--message", "one", "v1.0")
    engines.git(tmp_path, "switch", "--create", "feature/x")
    (tmp_path / "file").write_text("second")
    second, recipe = engines.commit_all(tmp_path), Project.load().recipe("whisper")

    names = ("v1.0", "feature/x", "HEAD", first.upper(), first[:10])
    found = [other_source(recipe, f"{tmp_path}@{name}").source.commit for name in names]

    assert found == [first, second, second, first, first]
    for name in ("x", "0123456789"):
        with pytest.raises(InputError, match="has no tag, branch or commit"):
            other_source(recipe, f"{tmp_path}@{name}")


def test_upgrade_keeps_the_source_and_the_options(standin, home, tmp_path):
    env = standin[1]
    url, _, commit = engines.standin_source().rpartition("@")
    clone = tmp_path / "clone"
    engines.git(tmp_path, "clone", "--quiet", url, clone)
    engines.git(clone, "switch", "--create", "moving")
    # An option as it already is, so that the stand-in's parts need not be compiled again.
    vk("install", "qwentts", "--cpu", "x64", "--source", f"{clone}@moving", "-D", "GGML_OPENMP=OFF", env=env)
    (clone / "CMakeLists.txt").write_text("broken")
    engines.commit_all(clone)

    assert not vk_json("upgrade", env=env)[0]["changed"]

    changes = Home(home).live("qwentts").origin.changes
    assert (changes.source.commit, changes.options) == (commit, {"GGML_OPENMP": False})
    failed = vk("install", "qwentts", "--source", f"{clone}@{commit}", "-DGGML_OPENPM=ON", env=env, status=1)
    assert "Did you mean 'GGML_OPENMP'" in failed.stderr


@pytest.mark.builds
def test_a_page_is_built_once_skipped_on_request_and_no_reason_to_fail(standin, home, tmp_path):
    env = standin[1] | {"VARIANTKIT_PASSWORD": "secret"}
    # A new variable gives a new key, which keeps an earlier run's page out of this one.
    node, variable = Project.load().recipe("llama").page.node, f"PAGE_{time.time_ns()}"
    project = engines.standin_project(tmp_path / "project", PAGE.format(node=node, variable=variable))
    install, installed = ["install", "qwentts", "--cpu", "x64", "--project", project], home / "engines/qwentts/current"

    assert "page" not in vk_json(*install, "--no-page", env=env)["parts"]
    assert "page" not in vk_json("upgrade", env=env)[0]["parts"]
    assert "--offline fetches nothing" in vk(*install, "--offline", env=env).stderr
    failed = vk(*install, env=env | {"npm_config_fail_please": "1"})
    assert ("Going on without qwentts's page" in failed.stderr, "no page today" in failed.stderr) == (True, True)
    assert "page" in vk_json("upgrade", env=env)[0]["parts"]
    assert (installed / "share/page/index.html").read_text() == f"v{node}"
    vk("verify", "qwentts")
    assert (installed / "share/page/index.html").exists()

    out, copy = f"oci:{tmp_path / 'out'}", f"oci:{tmp_path / 'copy'}"
    vk("build", "qwentts", "--cpu", "x64", "--project", project, "--quick", "--out", tmp_path / "out", env=env)
    vk("mirror", out, copy, "--host", host_file(tmp_path / "atom.json", SSE42))
    vk("publish", "qwentts", f"oci:{tmp_path / 'published'}", "--from", out, "--project", project, "--allow-partial")
    assert "Node.js" in vk("show", "qwentts", "--from", out).stdout
    vk("install", "qwentts", "--from", copy)
    shown = {"VARIANTKIT_RUNNER": f"printenv {variable}"}
    assert run(installed / "run.sh", env=shown, status=None).stdout.strip().endswith("/share/page")
    assert run(installed / "run.sh", env=shown | {variable: "mine"}, status=None).stdout == "mine\n"
    vk("remove", "qwentts")
    assert not (home / "engines/qwentts").exists()


def test_the_printed_recipe_is_a_whole_one(tmp_path):
    (tmp_path / "recipes").mkdir()
    recipe, note = tmp_path / "recipes/llama.toml", "a \"b\" 'c'"
    recipe.write_text('extends = "llama"\nprograms = ["llama-imatrix"]\n')
    expected = vk_json("recipe", "llama", "--project", tmp_path, f"-DNOTE={note}")
    assert (expected["programs"][-1], expected["options"]["NOTE"]) == ("llama-imatrix", note)

    recipe.write_text(vk("recipe", "llama", "--project", tmp_path, f"-DNOTE={note}").stdout)

    assert "extends" not in recipe.read_text()
    assert vk_json("recipe", "llama", "--project", tmp_path) == expected
