"""The table of target systems, and the rule that nothing else branches on a system's name."""

import re

import pytest
from support.tools import REPOSITORY

from variantkit.model.target import PLATFORMS, is_cross_build

BRANCH = re.compile(r"""(==|!=|startswith\()\s*["'](linux|darwin)\b""")


def test_every_platform_of_the_policy_has_a_target(variants):
    assert set(variants.platforms) == set(PLATFORMS)


@pytest.mark.parametrize(
    ("platform", "machine", "expected"),
    [
        ("linux/x86_64", "linux/x86_64", False),
        ("linux/aarch64", "linux/x86_64", True),
        ("darwin/x86_64", "darwin/aarch64", False),
        ("darwin/aarch64", "linux/aarch64", True),
        ("linux/aarch64", "darwin/aarch64", True),
    ],
)
def test_a_cross_build_is_one_that_needs_other_compilers(platform, machine, expected):
    assert is_cross_build(platform, machine) == expected


@pytest.mark.parametrize("package", ["audit", "binaries", "builder", "host", "pack", "plan", "select", "toolchains"])
def test_no_code_branches_on_a_systems_name(package):
    files = list((REPOSITORY / "src/variantkit" / package).rglob("*.py"))
    assert files
    assert [file.name for file in files if BRANCH.search(file.read_text("utf-8"))] == []
