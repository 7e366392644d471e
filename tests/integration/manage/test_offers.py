"""`list --from REF`."""

from support.small_releases import built, run_promote, run_publish, run_yank
from support.tools import vk, vk_json
from support.upstream import LLAMA, LLAMA_ARCHIVE, WHISPER, WHISPER_ARCHIVE

from variantkit.oci.layout import Layout


def test_every_release_is_listed_with_its_channels_and_its_yank(tmp_path):
    repository = Layout(tmp_path / "published")
    for version, is_promoted in (("1.9", True), ("1.10", True), ("2.0", False), ("2.1", False)):
        run_publish(built(version), repository, promote=is_promoted)
    run_promote(repository, "2.0", "nightly")
    run_yank(repository, "1.10", "it mumbles")

    releases = vk_json("list", "--from", repository.reference)["releases"]

    assert [(each["version"], each["channels"], each["offered_by"], each["yanked"]) for each in releases] == [
        ("2.1", [], [], None),
        ("2.0", ["nightly"], ["nightly"], None),
        ("1.10", ["stable"], [], "it mumbles"),
        ("1.9", ["stable"], ["stable"], None),
    ]
    shown = " ".join(vk("list", "--from", repository.reference).stdout.split())
    assert "whisper 1.10-1 stable yanked: it mumbles whisper 1.9-1 stable current in stable" in shown
    assert vk_json("list", "--from", "source")["releases"] == []


def test_upstreams_releases_are_those_with_an_archive_for_this_platform(github):
    github.publish(WHISPER, "v1.9.3", {WHISPER_ARCHIVE: b"older"})
    github.publish(WHISPER, "v1.9.4", {WHISPER_ARCHIVE: b"the newest"})
    github.publish(WHISPER, "v1.9.5", {"whisper-bin-x64.zip": b"for Windows"})
    github.publish(LLAMA, "b9222", {LLAMA_ARCHIVE: b"cpu", "llama-b9222-bin-ubuntu-vulkan-x64.tar.gz": b"gpu"})

    listed = vk_json("list", "--from", "upstream")

    offers = [(each["engine"], each["version"], each["bytes"], each["runtimes"]) for each in listed["available"]]
    assert offers == [("llama", "9222", 3, ["vulkan"]), ("whisper", "1.9.4", 10, [])]
    assert [each["tag"] for each in listed["releases"]] == ["b9222", "v1.9.4", "v1.9.3"]
    assert (len(github.api_requests), github.downloads) == (2, [])
    assert "llama 9222-1 b9222" in " ".join(vk("list", "--from", "upstream").stdout.split())
