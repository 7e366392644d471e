"""Builds an engine's web page from its lock file, with a pinned Node.js."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from variantkit.archives.extraction import EPOCH
from variantkit.audit.linker import Linker
from variantkit.audit.tree import read_files
from variantkit.config.settings import cache_directory
from variantkit.errors import BuildError
from variantkit.model.install.cost import Cost
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.tables import PAGE_FOLDER
from variantkit.parts.checks import PartChecks
from variantkit.parts.packer import Packer, UnpackedPart
from variantkit.plan import PlannedPart
from variantkit.repo.artifacts import Artifact
from variantkit.sources.npm import trust_variables
from variantkit.sources.sources import Sources
from variantkit.system.files import scratch_directory
from variantkit.system.processes import error_excerpt, run
from variantkit.toolchains.node import CondaNode

# What npm needs to reach its registry. The page's own build script sees no other variable.
_INHERITED = re.compile(r"(?i)PATH|HOME|TMPDIR|npm_config_\w+|\w+_proxy|NODE_EXTRA_CA_CERTS|SSL_CERT_\w+")
_LICENSE_FILE = re.compile(r"(?i)(licen[cs]e|copying|notice)\b.*")
_ERROR = re.compile(r"(?i)error\b")
_SECONDS = 1800


def third_party_licenses(directory: Path) -> str:
    """The licences of every package in the lock file. A bundler does not say which ones it took code from."""
    locked = json.loads((directory / "package-lock.json").read_bytes()).get("packages", {})
    texts = []
    for place, package in sorted(locked.items()):
        # A package for one platform holds a build tool's binary, and would make the part depend on its builder.
        if "node_modules/" not in place or "os" in package or "cpu" in package or not (directory / place).is_dir():
            continue
        files = (file for file in sorted((directory / place).iterdir()) if _LICENSE_FILE.fullmatch(file.name))
        name = place.rpartition("node_modules/")[2]
        texts.append(f"==== {name} {package.get('version', '')} ({package.get('license', 'see below')})\n")
        texts += [file.read_text("utf-8", errors="replace") for file in files if file.is_file()]
    return "\n".join(texts)


@dataclass(frozen=True)
class PageBuilder:
    sources: Sources
    variants: Variants
    packer: Packer

    def cost(self, unbuilt: Sequence[PlannedPart]) -> Cost:
        page = self.sources.inputs.recipe.page
        if not page or not unbuilt:
            return Cost()
        downloads = {"the page's npm packages": 0, **CondaNode(page.node).cost().downloads}
        return Cost(downloads, (unbuilt[0].part.name,), unbuilt[0].minutes, unbuilt[0].disk, unbuilt[0].memory)

    def _npm(self, arguments: Sequence[str], directory: Path, env: dict[str, str]) -> None:
        outcome = run(
            [shutil.which("npm", path=env["PATH"]) or "npm", *arguments], env=env, cwd=directory, timeout=_SECONDS
        )
        if not outcome.ok:
            excerpt = error_excerpt((outcome.stdout + outcome.stderr).strip().splitlines(), [_ERROR])
            message = f"npm {' '.join(arguments[:2])} for the page {outcome.ending}:\n{excerpt}".rstrip()
            raise BuildError(message, "Check npm's registry and the network. --no-page does without the page.")

    def make(self, planned: PlannedPart) -> Artifact:
        recipe, reporter = self.sources.inputs.recipe, self.packer.reporter
        page, source = recipe.page, self.sources.tree(reporter)
        if page is None:
            raise BuildError(f"The recipe for {recipe.name} has no [page].")
        for needed in (f"{page.directory}/package-lock.json", *page.licenses):
            if not (source / needed).is_file():
                raise BuildError(f"The source of {recipe.name} has no {needed}.", "Correct [page] in the recipe.")
        programs = CondaNode(page.node).programs(reporter)
        with scratch_directory(cache_directory() / "tmp") as scratch:
            # A page may import from beside its own directory, and npm writes into the tree.
            directory = shutil.copytree(source, scratch / "source", symlinks=True) / page.directory
            output = scratch / "page"
            env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)} | {
                "PATH": f"{programs}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
                "SOURCE_DATE_EPOCH": str(EPOCH),
                "npm_config_cache": str(scratch / "npm"),
                "npm_config_update_notifier": "false",
                **trust_variables(),
                page.output_variable: str(output),
            }
            with reporter.task(f"Building {planned.part.name}"):
                self._npm(["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"], directory, env)
                self._npm(["run", "build"], directory, env)
            if not (output / "index.html").is_file():
                raise BuildError(f"The page's build wrote no index.html to ${page.output_variable}.", "Correct [page].")
            (scratch / "third-party").write_text(third_party_licenses(directory), "utf-8")
            files = {f"{PAGE_FOLDER}/{file.relative_to(output)}": file for file in output.rglob("*") if file.is_file()}
            files |= {f"licenses/page/{name}": source / name for name in page.licenses}
            files["licenses/page/THIRD-PARTY"] = scratch / "third-party"
            tree = read_files((file, path) for path, file in files.items())
            checks = PartChecks(planned.part, tree.binaries, tree, Linker(tree, [], self.variants.audit), self.variants)
            return self.packer.pack([UnpackedPart(checks, files, {"toolchain": [f"Node.js {page.node}"]})])[0]
