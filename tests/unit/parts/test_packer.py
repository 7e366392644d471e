"""How a build directory gathers parts into one release."""

from itertools import permutations
from pathlib import Path

import pytest

from variantkit.config.project import Project
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import Part
from variantkit.oci.layout import Layout
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.parts.packer import add_to_release

PROJECT = Project.load()
PART = Part(name="core", kind="core", platform="linux/x86_64", key="0" * 32)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_parts_built_one_by_one_in_any_order_make_a_whole_release(order, tmp_path):
    out, family, engine = Layout(tmp_path / "out"), "f" * 32, Engine.of(PROJECT.recipe("whisper"))
    parts = [
        PART.model_copy(update={"family": family}),
        PART.model_copy(update={"name": "libraries", "kind": "runtime", "key": "1" * 32}),
        PART.model_copy(update={"name": "gpu", "kind": "gpu", "key": "2" * 32, "family": family, "uses": ("1" * 32,)}),
    ]
    for place in order:
        artifact = pack_part(parts[place], {"file": Path(__file__)}, {}, out, QUICKEST)
        release = add_to_release(out, engine, family, [artifact])
    assert {part.name for part in release.parts} == {"core", "libraries", "gpu"}
