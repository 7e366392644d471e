import pytest

from variantkit.audit.tree import Tree
from variantkit.pack.package import Package
from variantkit.pack.stated_version import stated_version

WHEEL = {"wrapper-1.5.1.dist-info/METADATA": "Metadata-Version: 2.1\nVersion: 1.5.1\n"}


@pytest.mark.parametrize(
    ("files", "name", "expected"),
    [
        (WHEEL | {"wrapper/libwhisper.so.1.8.5": ""}, "wrapper-1.5.1-cp311.whl", "1.8.5"),
        (WHEEL | {"wrapper/libggml.so.0.13.1": ""}, "a.whl", "1.5.1"),
        ({"libwhisper.0.0.9222.dylib": ""}, "a", "9222"),
        ({"info/index.json": '{"version": "9222"}', "lib/libwhisper.so.0.0.0": ""}, "a.conda", "9222"),
        ({"package/package.json": '{"version": "3.21.1"}'}, "a.tgz", "3.21.1"),
        ({"package/package.json": "[]"}, "llama-b9222-bin-ubuntu-cuda-12.8-x64.tar.gz", "9222"),
        ({}, "whisper.cpp_1.9.5+dfsg-1_amd64.deb", "1.9.5"),
        ({}, "whisper-cublas-12.4.0-bin-x64.zip", None),
        ({}, "whisper-bin-ubuntu-x64.tar.gz", None),
    ],
)
def test_the_engines_own_version_comes_first(files, name, expected, tmp_path):
    on_disk = {path: tmp_path / str(number) for number, path in enumerate(files)}
    for path, file in on_disk.items():
        file.write_text(files[path])

    assert stated_version(Package(on_disk, Tree()), ["whisper"], [name]) == expected
