"""Which machines build for Windows."""

import pytest

from variantkit.builder.build import BuildOptions, build
from variantkit.config.project import Project
from variantkit.errors import MissingToolchainError
from variantkit.oci.layout import Layout
from variantkit.reporter import SILENT
from variantkit.toolchains import compilers
from variantkit.toolchains.toolchain import Toolchain, toolchains_named

WINDOWS = "windows/x86_64"


def test_the_pinned_toolchain_is_the_default_for_windows():
    assert [each.name for each in toolchains_named(Project.load(), "auto", WINDOWS)] == ["portable"]


def test_windows_refuses_to_compile_and_gives_the_ways_forward(monkeypatch, tmp_path):
    monkeypatch.setattr(compilers, "own_platform", lambda: WINDOWS)
    project = Project.load()
    for attempt in (
        lambda: build(BuildOptions("whisper"), project, Layout(tmp_path / "out"), SILENT),
        lambda: Toolchain(project, "host", WINDOWS).check(None),
        lambda: Toolchain(project, "portable", WINDOWS).provision(None, SILENT),
    ):
        with pytest.raises(MissingToolchainError, match="does not compile engines on Windows") as refusal:
            attempt()
        assert "--from upstream" in refusal.value.hint
        assert f"--platform {WINDOWS}" in refusal.value.hint
    assert not (tmp_path / "out").exists()
