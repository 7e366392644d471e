"""`show`, from its arguments to its output, on tiny releases in a directory."""

import json
import shutil

import pytest
from support.shown import GIT, cpus, cubins, gpu, provenance, put
from support.small_releases import later_entry, part_named, run_mirror, run_promote, run_publish, run_yank, with_entries
from typer.testing import CliRunner

from variantkit.cli.app import app
from variantkit.errors import InputError, NotFoundError
from variantkit.oci.layout import Layout
from variantkit.oci.referrers import referrers_tag
from variantkit.oci.spec import INDEX
from variantkit.release.sbom.storage import attach_sbom, copy_sbom


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


def show(repository, *arguments, engine="whisper"):
    source = ["--from", repository.reference] if repository else []
    return CliRunner().invoke(app, ["show", engine, *source, *arguments], catch_exceptions=False)


def shown(repository, *arguments, **options):
    return json.loads(show(repository, *arguments, "--json", **options).stdout)


def lines(repository, *arguments, **options):
    return [" ".join(line.split()) for line in show(repository, *arguments, **options).stdout.splitlines()]


def test_it_says_what_a_release_is_and_whom_it_serves(layout):
    release = put(layout, [*cpus("x64", "haswell"), cubins("sm_86")], recorded=provenance(patches=["fix.patch"]))
    expected = {
        "whisper 1.0-1",
        f"digest {release.digest}",
        "signature not signed",
        f"source {GIT['git']} at {GIT['commit']}",
        "patches fix.patch",
        "CI run not recorded",
        "cuda12-sm86 0.0 MB 0.0 MB cuda sm_86; cuda_toolkit 12.9",
        "CPU haswell served haswell",
        "CPU sse42 sandybridge ivybridge falls back x64",
        "CUDA sm89 falls back cuda12-sm86: runs sm_86 code",
        "SYCL any device NOT served no part has code for it",
        "linux/x86_64 host gcc 14.2",
    }
    assert expected - set(lines(layout)) == set()
    report = shown(layout)
    sizes = {part["name"]: (part["download_bytes"], part["installed_bytes"]) for part in report["parts"]}
    assert sizes == {part.name: (part.download_bytes, len(part.name)) for part in release.parts}
    assert "linux/aarch64" in report["platforms_not_served"]


def test_against_another_version(layout):
    def core(glibc):
        return part_named("core", requires={"glibc": glibc})

    old_gpus = [cubins("sm_61"), cubins("sm_86"), gpu("rocm-gfx803", "rocm", rocm=["gfx803"])]
    arm = [part_named(name, platform="linux/aarch64").model_copy(update={"key": key * 32})
           for name, key in (("core", "1"), ("armv8.0_1", "2"))]  # fmt: skip
    put(layout, [core("2.28"), part_named("x64"), *old_gpus, *arm])
    new_gpus = [cubins("sm_86"), cubins("sm_89"), gpu("vulkan", "vulkan")]
    put(layout, [core("2.34"), part_named("x64"), *new_gpus], "2.0")
    changes = shown(layout, "--against", "1.0")["changes"]

    assert (changes["against"], changes["facts"], changes["unchanged_parts"]) == ("1.0-1", {}, 2)
    parts = {each["name"]: each for each in changes["parts"] if each["platform"] == "linux/x86_64"}
    assert {name: each["change"] for name, each in parts.items()} == {
        "core": "rebuilt",
        "cuda12-sm89": "added",
        "vulkan": "added",
        "cuda12-sm61": "dropped",
        "rocm-gfx803": "dropped",
    }
    assert parts["core"]["requires"] == {"glibc": {"before": "2.28", "after": "2.34"}}
    support = {each["after"]["device"]: each["change"] for each in changes["support"]}
    assert {device: change for device, change in support.items() if not device.startswith("armv")} == {
        "sm61": "lost",
        "gfx803": "lost",
        "sm89": "changed",
        "any with Vulkan 1.2": "gained",
    }
    assert support["armv8.2_1"] == "lost"
    assert "CUDA sm61 LOST had cuda12-sm61" in lines(layout, "--against", "whisper@1.0")


def test_against_names_a_new_source_and_compiler(layout):
    put(layout, cpus("x64"))
    put(layout, cpus("x64"), "2.0", provenance(GIT | {"commit": "b" * 40}, "gcc 15"))
    text = lines(layout, "--against", "1.0")
    assert "tools gcc 14.2 -> gcc 15" in text
    assert f"source {GIT['git']} at {'a' * 40} -> {GIT['git']} at {'b' * 40}" in text
    assert "The same CPUs and GPUs are served as by 1.0-1" in text


def test_a_partial_mirror_serves_only_what_it_holds(layout, tmp_path):
    parts = [*cpus("x64", "haswell"), cubins("sm_86")]
    releases, mirror = [put(layout, parts, version) for version in ("1.0", "2.0")], Layout(tmp_path / "mirror")
    run_mirror(layout, mirror, version="1.0")
    run_mirror(layout, mirror, "core", "x64")

    report = shown(mirror, "--against", "1.0")
    assert (report["digest"], report["partial"]) == (releases[1].digest, True)
    assert {part["name"] for part in report["parts"] if not part["present"]} == {"haswell", "cuda12-sm86"}
    assert {row["part"] for row in report["support"]} == {"x64", None}
    assert (report["changes"]["parts"], report["changes"]["support"]) == ([], [])

    made_here = show(mirror, "--sbom")
    assert "lacks 2 of its parts" in made_here.stderr
    attach_sbom(layout, layout, releases[1], None)
    copy_sbom(layout, mirror, releases[1])
    assert show(mirror, "--sbom").stdout == show(layout, "--sbom").stdout != made_here.stdout


def test_the_ci_run_comes_from_the_sbom_and_never_from_the_readers_environment(layout, monkeypatch):
    release = put(layout, cpus("x64"))
    run = {"SERVER_URL": "https://ci.example", "REPOSITORY": "o/r", "RUN_ID": "7", "RUN_ATTEMPT": "2", "SHA": "abc"}
    for name, value in run.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert shown(layout)["ci_run"] is None
    assert "ci.example" not in show(layout, "--sbom").stdout
    attach_sbom(layout, layout, release, None)
    monkeypatch.setenv("GITHUB_RUN_ID", "8")
    assert "CI run https://ci.example/o/r/actions/runs/7/attempts/2, on commit abc" in lines(layout)


def test_its_standing_from_unpromoted_to_yanked(layout, tmp_path):
    built = Layout(tmp_path / "built")
    put(built, cpus("x64"))
    run_publish(built, layout)
    put(built, cpus("x64", "sse42"), "2.0")
    run_publish(built, layout, promote=False)
    assert "status current in stable" in lines(layout)
    assert "status unpromoted, so installed only by its version" in lines(layout, engine="whisper@2.0")

    run_promote(layout, "2.0", "nightly")
    nightly = shown(layout, "--against", "stable", engine="whisper@nightly")
    assert (nightly["channels"], nightly["changes"]["against"]) == ({"nightly": "2.0-1"}, "1.0-1")
    run_promote(layout, "2.0", "stable")
    assert "status in stable, which offers 2.0-1" in lines(layout, engine="whisper@1.0")

    run_yank(layout, "2.0", "it hangs")
    assert "status YANKED: it hangs" in lines(layout, engine="whisper@2.0")
    assert shown(layout, "--against", "2.0")["changes"]["parts"][0]["change"] == "dropped"
    assert (
        json.loads(show(layout, "--sbom", engine="whisper@2.0").stdout)["metadata"]["component"]["version"] == "2.0-1"
    )


def test_entries_of_a_later_variantkit_are_named(layout):
    put(layout, cpus("x64"), "0.9")
    later = [
        later_entry(layout, "model", kind="weights", platform=None),
        later_entry(layout, "rv", platform="linux/rv"),
    ]
    with_entries(layout, put(layout, cpus("x64")), *later)
    assert [part["name"] for part in shown(layout)["parts"] if part["skipped"]] == ["model", "rv"]
    text = lines(layout, "--against", "0.9")
    assert {"model needs a newer variantkit; this one never installs it", "added linux/rv rv"} <= set(text)


def test_a_publishers_text_is_only_text(layout):
    put(layout, cpus("x64"), recorded=provenance(compiler="\x1b[2Jgcc\n::error::x", upstream="\x9b31m\u202e"))
    for arguments in ([], ["--json"], ["--sbom"]):
        output = show(layout, *arguments).stdout
        assert "2Jgcc" in output
        assert all(line.isprintable() and not line.strip().startswith("::") for line in output.splitlines())


@pytest.mark.parametrize("sbom", ["unsigned", None])
def test_a_damaged_list_of_referrers_hides_nothing_else(layout, sbom):
    release = put(layout, cpus("x64"))
    if sbom:
        attach_sbom(layout, layout, release, None)
    layout.write_manifest(b"[]", INDEX, referrers_tag(release.digest))
    report = shown(layout)
    assert (report["signature"], report["sbom"]) == ("unreadable", sbom)


def test_from_defaults_to_the_configured_registry(layout, monkeypatch):
    release = put(layout, cpus("x64"))
    with pytest.raises(InputError, match="needs the repository"):
        show(None)
    monkeypatch.setenv("VARIANTKIT_REGISTRY", layout.reference)
    assert shown(None)["digest"] == release.digest
    shutil.rmtree(layout.root)
    with pytest.raises(InputError, match="not an OCI layout"):
        show(None)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (["--sbom", "--against", "1.0"], InputError, "one release"),
        (["--against", "1 0"], InputError, "not a version"),
        (["--against", ""], InputError, "not a version"),
        (["--against", "3"], NotFoundError, "has no whisper@3"),
        (["--identity", "me"], InputError, "--issuer"),
    ],
)
def test_bad_arguments(layout, arguments, error, words):
    put(layout, cpus("x64"))
    with pytest.raises(error, match=words):
        show(layout, *arguments)
