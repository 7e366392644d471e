"""Describes a release in CycloneDX. Pure, and slow to import."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from uuid import NAMESPACE_URL, uuid5

from cyclonedx.exception.model import InvalidUriException
from cyclonedx.model import ExternalReference, ExternalReferenceType, HashAlgorithm, HashType, Property, XsUri
from cyclonedx.model.bom import Bom, BomMetaData
from cyclonedx.model.component import Component, ComponentScope, ComponentType, Pedigree
from cyclonedx.model.dependency import Dependency
from cyclonedx.model.license import LicenseExpression
from cyclonedx.model.tool import ToolRepository
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from variantkit.model.base import canonical_json
from variantkit.model.release.engine import Engine
from variantkit.model.release.part import FileRecord
from variantkit.release.sbom.provenance import (
    CI_PREFIX,
    PREFIX,
    TOOL,
    BundledPackage,
    CiRun,
    Details,
    PartDetails,
    Provenance,
    SourcePin,
    origin_of,
)
from variantkit.repo.artifacts import IndexEntry
from variantkit.repo.index import Release

_GITHUB = re.compile(r"https://github\.com/(?P<owner>[\w.-]+)/(?P<name>[\w.-]+?)(\.git)?/?")
_SHARED_LIBRARY = re.compile(r"lib/[^/]+\.(so(\.[0-9]+)*|dylib)")
_URL = re.compile(r"[a-z][a-z+]*://[\w.~:/?#@!$&'()*+,;=%-]+", re.ASCII)
_SHA256 = re.compile(r"[0-9a-f]{64}")


def _hashes(digest: str | None) -> list[HashType]:
    content = (digest or "").removeprefix("sha256:")
    return [HashType(alg=HashAlgorithm.SHA_256, content=content)] if _SHA256.fullmatch(content) else []


def _properties(values: Mapping[str, object], prefix: str = PREFIX) -> list[Property]:
    return [Property(name=prefix + name, value=str(value)) for name, value in values.items() if value]


def _references(urls: Mapping[ExternalReferenceType, str | None]) -> list[ExternalReference]:
    """Skips what is not a URL. A git source may be `user@host:path` or a directory."""
    references = []
    for kind, url in urls.items():
        if url and _URL.fullmatch(url):
            with suppress(InvalidUriException):
                references.append(ExternalReference(type=kind, url=XsUri(url)))
    return references


def _purl(engine: Engine, pin: SourcePin) -> PackageURL | None:
    if pin.pypi:
        return PackageURL("pypi", name=pin.pypi, version=pin.version, subpath=pin.subdirectory)
    if pin.npm:
        scope, _, name = pin.npm.rpartition("/")
        return PackageURL("npm", scope or None, name, pin.version, subpath=pin.subdirectory)
    if hosted := _GITHUB.fullmatch(pin.git or ""):
        return PackageURL("github", hosted["owner"], hosted["name"], pin.commit, subpath=pin.subdirectory)
    if pin.git:
        where = {"vcs_url": f"git+{pin.git}@{pin.commit}"}
    elif pin.url:
        where = {"download_url": pin.url, "checksum": f"sha256:{pin.sha256}"}
    else:
        return None
    return PackageURL("generic", name=engine.name, version=engine.version, qualifiers=where, subpath=pin.subdirectory)


def _pedigree(engine: Engine, origin: Provenance) -> Pedigree:
    pin = origin.source
    source = Component(
        bom_ref="source",
        type=ComponentType.LIBRARY,
        name=pin.pypi or pin.npm or engine.name,
        version=pin.version or pin.commit or engine.version,
        purl=_purl(engine, pin),
        hashes=_hashes(pin.sha256),
        external_references=_references(
            {ExternalReferenceType.VCS: pin.git, ExternalReferenceType.SOURCE_DISTRIBUTION: pin.url}
        ),
        properties=_properties({"upstream-commit": pin.upstream_commit}),
    )
    # A part records only the names of its patches, and CycloneDX's list of patches has no field for a name.
    return Pedigree(ancestors=[source], notes=f"Patched with {', '.join(origin.patches)}." if origin.patches else None)


def _engine(release: Release, origin: Provenance | None, run: CiRun | None) -> Component:
    engine, known = release.engine, origin or Provenance()
    run_url = run.url if run else None
    urls = {ExternalReferenceType.WEBSITE: known.upstream, ExternalReferenceType.BUILD_SYSTEM: run_url}
    return Component(
        bom_ref=engine.tag,
        type=ComponentType.APPLICATION,
        name=engine.name,
        version=engine.release,
        description=known.description or None,
        hashes=_hashes(release.digest),
        purl=_purl(engine, known.source),
        pedigree=_pedigree(engine, origin) if origin else None,
        external_references=_references(urls),
    )


def _file(entry: IndexEntry, file: FileRecord, kind: ComponentType, role: str) -> Component:
    return Component(
        bom_ref=f"{entry.digest}/{file.path}",
        type=kind,
        name=file.path.removeprefix("lib/"),
        hashes=_hashes(file.digest),
        properties=_properties({"role": role}),
    )


def _contents(entry: IndexEntry, files: Iterable[FileRecord]) -> list[Component]:
    """A part's libraries and licences. Kernel data is left out, because it can be thousands of files."""
    role = "vendor-library" if entry.part and entry.part.kind == "runtime" else "library"
    contents = []
    for file in files:
        if file.path.startswith("licenses/"):
            contents.append(_file(entry, file, ComponentType.FILE, "license"))
        elif _SHARED_LIBRARY.fullmatch(file.path):
            contents.append(_file(entry, file, ComponentType.LIBRARY, role))
    return contents


def _package(entry: IndexEntry, package: BundledPackage) -> Component:
    where = {"build": package.build, "channel": "conda-forge", "subdir": package.subdir, "type": "conda"}
    return Component(
        bom_ref=f"{entry.digest}/package:{package.name}",
        type=ComponentType.LIBRARY,
        name=package.name,
        version=package.version,
        purl=PackageURL("conda", name=package.name, version=package.version, qualifiers=where),
        hashes=_hashes(package.sha256),
        licenses=[LicenseExpression(package.license)],
        properties=_properties({"role": "package"}),
    )


def _part(entry: IndexEntry, details: PartDetails | None, *, is_brief: bool) -> Component:
    fields = {"platform"} if is_brief else {"kind", "platform", "key", "toolchain"}
    facts = entry.part.model_dump(include=fields) if entry.part else {}
    packages = [_package(entry, package) for package in (details.packages if details else ())]
    details = None if is_brief else details
    tools = [Property(name=f"{PREFIX}built-with", value=tool) for tool in (details.tools if details else ())]
    return Component(
        bom_ref=entry.digest,
        type=ComponentType.LIBRARY if entry.part else ComponentType.FILE,
        name=entry.name,
        # A host installs only the parts that fit it.
        scope=ComponentScope.REQUIRED if entry.part and entry.part.kind == "core" else ComponentScope.OPTIONAL,
        hashes=_hashes(entry.digest),
        properties=[*_properties(facts), *tools],
        components=[*packages, *_contents(entry, details.files if details else ())],
    )


def _dependencies(release: Release, engine: Component, parts: Mapping[str, Component]) -> list[Dependency]:
    def needing(component: Component, needed: Iterable[Component]) -> Dependency:
        return Dependency(component.bom_ref, [Dependency(each.bom_ref) for each in needed])

    by_key = {entry.key: parts[entry.digest] for entry in release.entries}
    uses = {entry.digest: [by_key[key] for key in entry.uses if key in by_key] for entry in release.entries}
    return [needing(engine, parts.values()), *(needing(parts[digest], used) for digest, used in uses.items())]


def sbom_document(release: Release, details: Details, run: CiRun | None, *, is_brief: bool = False) -> bytes:
    """The same release and run always give the same bytes. A brief SBOM leaves out each part's files and tools."""
    engine = _engine(release, origin_of(release, details), run)
    parts = {entry.digest: _part(entry, details.get(entry.digest), is_brief=is_brief) for entry in release.entries}
    tool_names = {TOOL, *(tool for each in details.values() for tool in each.tools)}
    tools = [Component(bom_ref=f"tool:{name}", type=ComponentType.APPLICATION, name=name) for name in tool_names]
    bom = Bom(
        serial_number=uuid5(NAMESPACE_URL, f"{release.digest} {run.url if run else ''}"),
        metadata=BomMetaData(
            component=engine,
            tools=ToolRepository(components=tools),
            properties=_properties(run.model_dump() if run else {}, CI_PREFIX),
        ),
        components=parts.values(),
        dependencies=_dependencies(release, engine, parts),
    )
    document = json.loads(JsonV1Dot6(bom).output_as_string())
    # The library always writes the time, which the format does not require.
    del document["metadata"]["timestamp"]
    return canonical_json(document)
