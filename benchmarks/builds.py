"""The builds that are compared: ours, upstream's of the same source, and published ones. Each is made once and kept."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import WORK, measure
from support import engines

from variantkit.config.project import Project

NO_COMPILER_CACHE = {"CCACHE_DISABLE": "1"}
WITHOUT_PAGE = {"llama": ["-DLLAMA_BUILD_UI=OFF", "-DLLAMA_USE_PREBUILT_UI=OFF"]}


@dataclass(frozen=True)
class Build:
    programs: Path
    cpu_seconds: float


def _cmake_build(engine, tree, targets, *options):
    cost = tree / "cpu-seconds"
    if not cost.exists():
        shutil.rmtree(tree, ignore_errors=True)
        configure = ["cmake", "-G", "Ninja", "-S", engines.source_tree(engine), "-B", tree, *options]
        steps = (configure, ["cmake", "--build", tree, "--parallel", "2", "--target", *targets])
        cost.write_text(str(sum(measure(*step, env=NO_COMPILER_CACHE).cpu_seconds for step in steps)))
    return Build(tree / "bin", float(cost.read_text()))


def native(engine):
    """Upstream's default build of the recipe's programs."""
    programs = Project.load().recipe(engine).programs
    return _cmake_build(engine, WORK / f"native-{engine}", programs, *WITHOUT_PAGE.get(engine, []))
