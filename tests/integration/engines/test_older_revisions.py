"""Real older revisions of whisper and llama, built as `ENGINE@TAG`."""

import os
from dataclasses import replace
from unittest import mock

import pytest
from support import engines
from support.revisions import upstream_with
from support.tools import BUILD_CACHE, run, vk, vk_json

from variantkit.config.project import Project
from variantkit.install.built_parts import cache_builders
from variantkit.model.release.part import SELFTEST
from variantkit.reporter import SILENT
from variantkit.sources.overrides import recipe_changes
from variantkit.system.files import locked

pytestmark = pytest.mark.builds


@pytest.mark.parametrize("version", ["1.7.5", "1.8.5"])
def test_an_older_whisper_transcribes(version, launcher):
    env = BUILD_CACHE | upstream_with("whisper", f"v{version}")
    assert vk_json("install", f"whisper@{version}", "--gpu", "none", env=env)["version"] == version
    assert engines.JFK in engines.transcribe(launcher).stdout


def test_an_older_llama_answers(home):
    done = vk(
        "install", "llama@b323", "--gpu", "none", "--cpu", "x64", env=BUILD_CACHE | upstream_with("llama", "b323")
    )
    assert "Installed llama 323-1" in done.stdout
    question = ["-p", "The capital of France is", "-n", "4", "-c", "256", "-t", "2", "--temp", "0", "-no-cnv"]
    assert "Paris" in run(home / "engines/llama/bin/llama-completion", "-m", engines.model("llama"), *question).stdout


def test_a_llama_from_before_cpu_levels_is_refused():
    done = vk("install", "llama@b308", env=BUILD_CACHE | upstream_with("llama", "b308"), status=1)
    assert "its ggml lacks GGML_SSE42" in done.stderr


@pytest.mark.parametrize("tag", ["b316", "b331", "b336"])
def test_the_loader_and_the_self_test_suit_other_llamas(tag, tmp_path):
    """The whole core is configured, which places every hook. Only ggml, the self-test and a module are compiled."""
    with mock.patch.dict(os.environ, BUILD_CACHE | upstream_with("llama", tag)):
        project = Project.load()
        project = project.changing("llama", recipe_changes(project, f"llama@{tag}", None, []))
        (builder,) = cache_builders(project, "llama", "host", "linux/x86_64", SILENT)
        recipe = builder.sources.inputs.recipe
        planner = builder.toolchain.planner(builder.sources.inputs, [])
        builder.build([planner.cpu("haswell")])
        core = planner.core().without_tls or planner.core()
        tree, log = builder.build_tree(core, builder.toolchain.compilers(None)), tmp_path / "log"
        with locked(tree.root.with_suffix(".lock")):
            tree.configure(core, recipe, log)
            # Again without the engine's libraries, which the self-test's target would wait for.
            tree.configure(replace(core, options=core.options | {"VARIANTKIT_LIBRARIES": ""}), recipe, log)
            tree.build(core, [SELFTEST], log)
    assert (tree.output / SELFTEST).is_file()
