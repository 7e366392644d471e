import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from support.hosts import cuda, host

from variantkit.config.project import Project
from variantkit.model.install.preferences import GpuChoice, Preferences
from variantkit.model.recipe.releases import Archive, name_pattern
from variantkit.net.github import GitHubRelease
from variantkit.select import Selector
from variantkit.upstream.assets import downloads_in, promised_parts, vendor_part

LLAMA = [
    *(f"llama-b1-bin-ubuntu-{each}.tar.gz" for each in ("x64", "arm64", "s390x", "vulkan-x64", "rocm-10.0-x64")),
    *(f"llama-b1-bin-ubuntu-{each}.tar.gz" for each in ("sycl-fp16-x64", "sycl-fp32-x64", "openvino-2026.0-x64")),
    *(f"{part}llama-b1-bin-ubuntu-cuda-{each}.tar.gz" for each in ("12.8-x64", "13.5-x64") for part in ("", "cudart-")),
    *(f"llama-b1-bin-macos-{each}.tar.gz" for each in ("arm64", "x64")),
    *(f"llama-b1-bin-win-{each}.zip" for each in ("cpu-x64", "cpu-arm64", "vulkan-x64", "cuda-12.4-x64", "sycl-x64")),
    "cudart-llama-bin-win-cuda-12.4-x64.zip",
]


def release(names, **fields):
    assets = [
        {"name": name, "size": 1, "browser_download_url": "", "digest": f"sha256:{number:064x}"} | fields
        for number, name in enumerate(names)
    ]
    return GitHubRelease.model_validate({"tag_name": "b1", "assets": assets})


def downloads(names, platform="linux/x86_64", gpu="auto", **fields):
    table = Project.load().recipe("llama").releases
    return downloads_in(release(names, **fields), table, platform, GpuChoice(runtime=gpu))


@pytest.mark.parametrize(
    ("platform", "gpu", "expected"),
    [
        ("linux/x86_64", "auto", ["x64", "vulkan-x64", "cuda-12.8-x64", "cuda-13.5-x64", "rocm-10.0-x64"]),
        ("linux/x86_64", "sycl", ["sycl-fp32-x64"]),
        ("linux/aarch64", "auto", ["arm64"]),
        ("darwin/aarch64", "none", ["arm64"]),
        ("windows/x86_64", "auto", ["cpu-x64", "vulkan-x64", "cuda-12.4-x64", "sycl-x64"]),
    ],
)
def test_the_archives_of_a_platform_with_its_core_first(platform, gpu, expected):
    found = downloads(LLAMA, platform, gpu)

    assert [each.asset.name.split("-", 4)[4].removesuffix(".zip").removesuffix(".tar.gz") for each in found] == expected
    assert [each.has_core for each in found] == [True] + [False] * (len(found) - 1)


@given(st.lists(st.sampled_from(LLAMA), unique=True))
def test_a_release_that_is_half_uploaded_offers_only_what_is_whole(names):
    found = downloads(names)

    assert bool(found) == ("llama-b1-bin-ubuntu-x64.tar.gz" in names)
    for each in (each for each in found if each.archive.gpu == "cuda"):
        assert each.vendor.name == f"cudart-{each.asset.name}"


@pytest.mark.parametrize("fields", [{"state": "starter"}, {"digest": None}, {"digest": "md5:00"}])
def test_an_asset_that_cannot_be_checked_is_not_offered(fields):
    assert downloads(LLAMA, **fields) == []


@given(st.text(min_size=1))
def test_a_tag_is_text_and_no_pattern(tag):
    pattern = name_pattern("a-{tag}.zip", tag)

    assert pattern.fullmatch(f"a-{tag}.zip")
    assert not pattern.fullmatch(f"a-{tag}x.zip")


@pytest.mark.parametrize(
    ("card", "driver", "expected"),
    [("8.6", "13.0", "cuda13"), ("8.6", "12.4", "cuda12"), ("6.1", "13.0", "cuda12"), ("8.6", "11.8", None)],
)
def test_names_rule_out_only_what_a_toolkit_cannot_serve(card, driver, expected):
    variants, machine = Project.load().variants, host(cuda=cuda(card, driver=driver))
    parts = [part for each in downloads(LLAMA) for part in promised_parts(each, "0" * 32, [machine], variants)]
    parts += filter(None, map(vendor_part, downloads(LLAMA)))

    gpus = Selector("llama", machine, parts, variants, Preferences()).select().gpus
    assert (gpus[0].part.name if gpus else None) == expected


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"name": "a-{version}.zip"}, "not a placeholder"),
        ({"name": "../a.zip"}, "pattern"),
        ({"name": "a.zip", "whole": True}, "with a gpu"),
        ({"name": "a.zip", "gpu": "cuda", "vendor": "b.zip"}, "vendor needs lacks"),
    ],
)
def test_mistakes_in_a_recipe(fields, fault):
    with pytest.raises(ValidationError, match=fault):
        Archive(platform="linux/x86_64", **fields)
