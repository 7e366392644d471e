"""What the SBOM says, and that it is CycloneDX."""

import json

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from support.shown import GIT, cpus, gpu, provenance, put, vendor
from support.small_releases import MemoryRegistry, later_entry, with_entries

from variantkit.model.base import digest_of
from variantkit.model.policy.tls import TlsPackage
from variantkit.release.sbom import storage
from variantkit.release.sbom.provenance import CiRun, ci_run_in, is_sbom_of, read_details
from variantkit.release.sbom.storage import make_sbom
from variantkit.repo.index import Release
from variantkit.toolchains.openssl import TlsSource

RUN = CiRun(server="https://ci.example", repository="o/r", run_id="7", attempt="2", commit="c" * 40)
VALIDATOR = JsonStrictValidator(SchemaVersion.V1_6)
SHA256 = "b" * 64


def made(repository, release, run=None):
    content = make_sbom(release, read_details(repository, release.artifacts), run)
    assert VALIDATOR.validate_str(content.decode()) is None
    return content


def properties(component):
    return {each["name"].removeprefix("variantkit:"): each["value"] for each in component["properties"]}


def test_it_lists_the_source_parts_vendor_libraries_licences_and_tools():
    repository = MemoryRegistry()
    parts = [*cpus("x64"), gpu("rocm-gfx1030", "rocm", uses=["rocm-runtime"]), vendor("rocm-runtime")]
    files = {"rocm-runtime": ["lib/librocblas.so.5", "lib/rocblas/library/a.dat", "licenses/librocblas.so.5/LICENSE"]}
    release = put(repository, parts, recorded=provenance(patches=["fix.patch"]), files=files)
    document = json.loads(made(repository, release, RUN))

    engine = document["metadata"]["component"]
    assert (engine["name"], engine["version"]) == ("whisper", "1.0-1")
    assert "fix.patch" in engine["pedigree"]["notes"]
    assert {link["url"] for link in engine["externalReferences"]} == {RUN.url, "https://example.org/whisper"}
    assert {tool["name"] for tool in document["metadata"]["tools"]["components"]} == {"variantkit", "gcc 14.2"}
    listed = {each["name"]: each for each in document["components"]}
    digests = {name: f"sha256:{each['hashes'][0]['content']}" for name, each in listed.items()}
    assert digests == {entry.name: entry.digest for entry in release.entries}
    inside = {each["name"]: each for each in listed["rocm-runtime"]["components"]}
    roles = {name: properties(each)["role"] for name, each in inside.items()}
    assert roles == {"librocblas.so.5": "vendor-library", "licenses/librocblas.so.5/LICENSE": "license"}
    assert digest_of(b"rocm-runtime").endswith(inside["librocblas.so.5"]["hashes"][0]["content"])
    needs = {each["ref"]: each.get("dependsOn") for each in document["dependencies"]}
    assert needs[digests["rocm-gfx1030"]] == [digests["rocm-runtime"]]
    assert set(needs["whisper-1.0-1"]) == set(digests.values())


def test_it_names_a_cores_openssl_as_a_scanner_needs_it():
    tls = TlsSource(TlsPackage(file="openssl-3.6.5-h1_0.conda", sha256=SHA256, platform="linux/x86_64"))
    repository = MemoryRegistry()
    release = put(repository, cpus(), recorded=provenance() | {"packages": [tls.provenance()]})

    [core] = json.loads(made(repository, release))["components"]

    [openssl] = (each for each in core["components"] if each["name"] == "openssl")
    assert openssl["purl"] == "pkg:conda/openssl@3.6.5?build=h1_0&channel=conda-forge&subdir=linux-64&type=conda"
    assert (openssl["hashes"][0]["content"], openssl["licenses"]) == (SHA256, [{"expression": "Apache-2.0"}])


@pytest.mark.parametrize(
    ("source", "purl"),
    [
        (GIT, f"pkg:github/ggml-org/whisper.cpp@{'a' * 40}"),
        (
            GIT | {"git": "git@example.org:w.git"},
            f"pkg:generic/whisper@1.0?vcs_url=git%2Bgit%40example.org:w.git%40{'a' * 40}",
        ),
        ({"pypi": "py_w", "version": "2", "sha256": SHA256, "subdirectory": "v/w"}, "pkg:pypi/py-w@2#v/w"),
        (
            {"url": "https://example.org/w.tgz", "sha256": SHA256},
            f"pkg:generic/whisper@1.0?checksum=sha256:{SHA256}&download_url=https://example.org/w.tgz",
        ),
        ({}, None),
        ("a later form", None),
    ],
)
def test_the_purl_is_the_pin(source, purl):
    repository = MemoryRegistry()
    document = json.loads(made(repository, put(repository, cpus("x64"), recorded=provenance(source))))
    assert document["metadata"]["component"].get("purl") == purl


@pytest.mark.parametrize(
    "recorded",
    [
        {},
        {"recipe": 5, "toolchain": {"later": None}},
        provenance({"url": "https://example.org/%zz[#a#b", "sha256": "short"}, upstream="see the wiki"),
        provenance({"pypi": "/"}),
    ],
)
def test_odd_provenance_and_later_entries_still_make_a_valid_sbom(recorded):
    repository = MemoryRegistry()
    later = later_entry(repository, "model", kind="weights")
    no_part = {key: later[key] for key in ("mediaType", "size")} | {"digest": f"sha256:{SHA256}"}
    release = Release.decode(with_entries(repository, put(repository, cpus("x64"), recorded=recorded), later, no_part))
    assert len(json.loads(made(repository, release))["components"]) == 4


def test_only_the_release_and_the_run_change_its_bytes():
    repository = MemoryRegistry()
    release, other = put(repository, cpus("x64")), put(repository, cpus("x64"), "2.0")
    first = made(repository, release, RUN)
    assert made(repository, release, RUN) == first
    assert ci_run_in(first) == RUN
    assert is_sbom_of(first, release.digest)
    assert not is_sbom_of(first, other.digest)
    documents = (first, made(repository, release), made(repository, other, RUN))
    assert len({json.loads(each)["serialNumber"] for each in documents}) == 3


def test_one_that_no_reader_would_take_leaves_the_files_out(monkeypatch):
    repository = MemoryRegistry()
    release = put(repository, cpus("x64"))
    monkeypatch.setattr(storage, "MAX_DOCUMENT_BYTES", len(made(repository, release)) - 1)
    assert [each.get("components") for each in json.loads(made(repository, release))["components"]] == [None, None]


def test_half_an_environment_names_no_run():
    assert CiRun.of_environment({"GITHUB_REPOSITORY": "o/r", "GITHUB_RUN_ID": ""}) is None
