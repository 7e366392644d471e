"""A runtime lives in its folder, and adding one disturbs nothing else."""

import re
import tomllib
from dataclasses import replace

import pytest
from support.tools import REPOSITORY

from variantkit.config.project import Project
from variantkit.model.host import Host
from variantkit.release.ci.matrix_table import release_parts
from variantkit.runtimes import RUNTIMES

SOURCE = REPOSITORY / "src/variantkit"
PROJECT = Project.load()


def test_only_these_files_name_a_runtime():
    named = re.compile("|".join([*RUNTIMES, "rocblas", r"\bhip\b", "nvcc"]), re.IGNORECASE)
    outside = [path.relative_to(SOURCE) for path in SOURCE.rglob("*.py") if "runtimes" not in path.parts]
    assert {path.as_posix() for path in outside if named.search((SOURCE / path).read_text("utf-8"))} == {
        "audit/report.py",
        "toolchains/conda.py",  # conda's name for the NVIDIA driver
        # These give examples in their help.
        "api/new_installs.py",
        "api/results.py",
        "cli/commands/build.py",
        "cli/options.py",
        # These read what other programs wrote: crash logs, and a base image's variables.
        "doctor/crashes/calculations.py",
        "doctor/crashes/hardware.py",
        "export/image/plan.py",
        "model/host.py",
        "model/release/part.py",
    }


def test_each_runtime_has_its_folder_its_data_and_its_field():
    folders = {path.parent.name for path in SOURCE.glob("runtimes/*/__init__.py")}
    assert folders == set(RUNTIMES) == PROJECT.variants.runtimes.keys()
    assert folders <= Host.model_fields.keys()
    assert folders == tomllib.loads((SOURCE / "launcher/drivers.toml").read_text("utf-8")).keys()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_runtime_changes_no_other_parts_key(runtime, monkeypatch):
    def keys(project):
        return {each.part.key for each in release_parts(project, "whisper", "portable") if each.part.runtime != runtime}

    expected, recipe = keys(PROJECT), PROJECT.recipe("whisper")
    others = {name: policy for name, policy in PROJECT.variants.runtimes.items() if name != runtime}
    monkeypatch.setattr(Project, "recipe", lambda *_: recipe.model_copy(update={"runtimes": tuple(others)}))

    assert keys(replace(PROJECT, variants=PROJECT.variants.model_copy(update={"runtimes": others}))) == expected
