"""The quick checks of `rehearse`, which find what would stop a long build. Each raises BuildError."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from variantkit.builder import vendor
from variantkit.builder.build_graph import Unit, commands_of, preprocessing, units_of
from variantkit.builder.cmake import BuildTree, targets_of
from variantkit.builder.part_builder import PartBuilder
from variantkit.builder.resources import job_count
from variantkit.errors import BuildError
from variantkit.model.spelling import X86_FLAGS, cpu_flag
from variantkit.net.parallel import in_parallel
from variantkit.plan import PlannedPart
from variantkit.system.processes import run

_ARM_FEATURES = {
    "AES": "aes", "ATOMICS": "atomics", "BF16": "bf16", "BF16_VECTOR_ARITHMETIC": "bf16", "CRC32": "crc32",
    "DOTPROD": "asimddp", "FP16_FML": "asimdfhm", "FP16_SCALAR_ARITHMETIC": "fphp",
    "FP16_VECTOR_ARITHMETIC": "asimdhp", "MATMUL_INT8": "i8mm", "QRDMX": "asimdrdm", "RCPC": "lrcpc", "SHA2": "sha2",
    "SHA3": "sha3", "SHA512": "sha512", "SME": "sme", "SME2": "sme2", "SVE": "sve", "SVE2": "sve2",
}  # fmt: skip
# -mavx turns it on, and no compiler emits it unasked.
_NEVER_EMITTED = {"xsave"}


def enabled_flags(macros: str) -> set[str]:
    """`macros` is what `cc -dM -E` prints."""
    arm = re.findall(r"(?m)^#define __ARM_FEATURE_(\w+) ", macros)
    x86 = re.findall(r"(?m)^#define __([A-Z0-9_]+)__ ", macros)
    x86_flags = {"bmi1" if name == "BMI" else cpu_flag(name) for name in x86} & X86_FLAGS
    return {_ARM_FEATURES[name] for name in arm if name in _ARM_FEATURES} | (x86_flags - _NEVER_EMITTED)


def check_levels(builder: PartBuilder, levels: Sequence[PlannedPart]) -> None:
    """Checks that no level's options turn on more than its flags. Such a level would fail its audit some day."""
    compilers = builder.toolchain.compilers(None)
    platform = builder.variants.platforms[builder.toolchain.platform]
    faults = []
    for level in levels:
        name, cflags = level.part.name, (*platform.cflags, *level.compiler_test)
        if not compilers.accept(cflags):
            faults.append(f"{name} cannot be compiled")
            continue
        macros = run([compilers.cc, *cflags, "-dM", "-E", "-x", "c", os.devnull], env=os.environ | compilers.env)
        if extra := enabled_flags(macros.stdout) - {*platform.baseline, *level.part.requires.cpu_flags}:
            faults.append(f"{name} turns on {', '.join(sorted(extra))}, which its flags lack")
    if faults:
        raise BuildError("\n  ".join([f"With {compilers.version}:", *faults]), "Correct the level in variants.toml.")


def check_vendor_files(builder: PartBuilder, module: PlannedPart) -> None:
    """Checks that the libraries, licences and data of the module's vendor parts are all there."""
    toolkit = builder.toolchain.compilers(module.toolkit).toolkit
    policy, audit = builder.variants.runtimes[module.part.runtime or ""], builder.variants.audit
    builder.vendor_libraries(policy, toolkit, needs_licenses=True)
    for target in (target for each in module.vendor_parts for target in each.part.targets):
        if not vendor.target_files(policy, toolkit, audit, target):
            raise BuildError(f"The vendor's libraries have no data for {target}.", "Check the toolchain's packages.")


class PartRehearsal:
    """One part of the real engine, configured in a tree that is thrown away."""

    def __init__(self, builder: PartBuilder, planned: PlannedPart, scratch: Path) -> None:
        self._builder, self._planned, self._scratch = builder, planned, scratch
        self._log = builder.log_of(planned.part).with_suffix(".rehearsal.log")
        self._targets = targets_of(planned, builder.sources.inputs.recipe)
        self._units: list[Unit] = []

    @property
    def _tree(self) -> BuildTree:
        compilers = self._builder.toolchain.compilers(self._planned.toolkit)
        return replace(self._builder.build_tree(self._planned, compilers), root=self._scratch / "tree")

    def configure(self) -> None:
        self._builder.check_tools(self._planned)
        self._builder.check_licenses()
        self._tree.configure(self._planned, self._builder.sources.inputs.recipe, self._log)
        self._units = units_of(self._tree.root, self._targets)

    def sample(self) -> Unit | None:
        """The file that stands for its module, if its runtime names one and this engine has it."""
        policy = self._builder.variants.runtimes.get(self._planned.part.runtime or "")
        name = policy.sample_source if policy else None
        return next((unit for unit in self._units if unit.source.name == name and unit.target in self._targets), None)

    def read_headers(self) -> None:
        tree = self._tree
        # CMake's name for all that a target generates before it compiles.
        generated = sorted({f"cmake_object_order_depends_target_{unit.target}" for unit in self._units})
        tree.build(self._planned, generated, self._log)

        def fault(unit: Unit) -> str | None:
            outcome = run(preprocessing(unit), env=tree.environment(), cwd=tree.root)
            errors = (line[:300] for line in outcome.stderr.splitlines() if "error" in line)
            return None if outcome.ok else next(errors, f"{unit.source} {outcome}")

        if faults := sorted(set(filter(None, in_parallel(fault, self._units, workers=job_count())))):
            message = "\n  ".join([f"{self._planned.part.name} would not compile:", *faults[:10]])
            raise BuildError(message, "Add what is missing to the toolchain's packages.")

    def compile_sample(self, sample: Unit) -> None:
        """Links the module from this one source file, and audits the result."""
        tree, part = self._tree, self._planned.part
        libraries = sorted({unit.target for unit in self._units} - set(self._targets))
        tree.build(self._planned, [sample.output, *libraries], self._log)
        left_out = {unit.output for unit in self._units if unit != sample}
        link = commands_of(tree.root, self._targets)[-1]
        shortened = " ".join(word for word in link.split(" ") if word not in left_out)
        tree.run_logged(["/bin/sh", "-c", shortened], f"{part.name} did not link", self._log)
        module = {f"lib/{part.module}": tree.output / tree.system.module_file(self._targets[0])}
        # It lacks the module's other symbols, so checking its libraries would prove nothing.
        replace(self._builder.checks_for(part, module, tree.compilers, []), checks_libraries=False).measured()
