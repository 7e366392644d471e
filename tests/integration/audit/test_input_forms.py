"""`audit` and `pack` read every form that a build is shipped in, each made by the tool that usually makes it."""

import json
import shutil
import tarfile
import zipfile

import pytest
from support import images, packages
from support.hosts import SSE42, host_file
from support.tools import compile_c, need, run, vk, vk_json

from variantkit import api
from variantkit.oci.layout import Layout

pytestmark = pytest.mark.long

LIBRARY = 'void compute(void) { __asm__("vpaddd %ymm0, %ymm1, %ymm2"); }'
PROGRAM = "void compute(void); int main(int count, char **words) { if (count > 1) compute(); }"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """A program that finds its library through a link."""
    root = tmp_path_factory.mktemp("build") / "usr"
    library = compile_c(root / "lib/libsum.so.1.2", LIBRARY, "-shared", "-fPIC", "-Wl,-soname,libsum.so.1")
    (root / "lib/libsum.so.1").symlink_to(library.name)
    compile_c(root / "bin/sum", PROGRAM, library, "-Wl,-rpath,$ORIGIN/../lib")
    return root.parent


@pytest.fixture
def layout(build, tmp_path):
    """Its lower layer has files that the upper one deletes or replaces, and its links start at the root."""
    read = {path: (build / path).read_bytes() for path in ("usr/bin/sum", "usr/lib/libsum.so.1.2")}
    lower = {"lib": images.Link("/usr/lib"), "usr/bin/sum": b"\x7fELF damaged", "usr/bin/old": b"\x7fELF damaged"}
    upper = {
        "usr/bin/.wh.old": b"",
        "usr/bin/sum": read["usr/bin/sum"],
        "lib/libsum.so.1.2": read["usr/lib/libsum.so.1.2"],
        "lib/libsum.so.1": images.Link("/lib/libsum.so.1.2"),
        "etc/mtab": images.Link("/proc/self/mounts"),
        "loop": images.Link("loop"),
    }
    images.put_image(Layout(tmp_path / "layout"), "v1", lower, upper)
    return tmp_path / "layout"


def facts(report):
    return report.files, report.cpu_flags, report.glibc, report.problems


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tgz", "tar.xz", "tar.zst", "tar.bz2"])
def test_a_tar_of_any_compression_and_any_name(build, tmp_path, suffix):
    need("zstd", "xz", "bzip2")
    run("tar", "-caf", tmp_path / f"build.{suffix}", "-C", build, ".")
    nameless = (tmp_path / f"build.{suffix}").rename(tmp_path / "download")

    assert facts(api.audit(nameless)) == facts(api.audit(build))
    assert api.audit(nameless).cpu_flags[-1] == "avx2"

    nameless.write_bytes(nameless.read_bytes()[: nameless.stat().st_size // 3])
    with pytest.raises(api.InputError, match=r"cut short|damaged|not a valid"):
        api.audit(nameless)


@pytest.mark.parametrize("compression", ["xz", "zstd", "gzip", "none"])
def test_a_debian_package_with_a_setuid_program_and_absolute_links(build, tmp_path, compression):
    need("dpkg-deb")
    root = shutil.copytree(build, tmp_path / "root", symlinks=True)
    (root / "usr/lib/libsum.so.1").unlink()
    (root / "usr/lib/libsum.so.1").symlink_to("/usr/lib/libsum.so.1.2")
    (root / "usr/bin/sum").chmod(0o4755)
    (root / "DEBIAN").mkdir(mode=0o755)
    (root / "DEBIAN/control").write_text("Package: sum\nVersion: 1\nArchitecture: amd64\n")
    run("dpkg-deb", f"-Z{compression}", "--build", root, tmp_path / "sum.deb")

    assert facts(api.audit(tmp_path / "sum.deb")) == facts(api.audit(build))


def test_a_conda_package_from_conda_forge():
    report = vk_json("audit", packages.conda("libzlib", "1.3.1", "hb9d3cd8_2"))

    assert (report["platform"], report["files"]) == ("linux/x86_64", 1)


@pytest.mark.parametrize("transport", ["docker-archive", "oci-archive"])
def test_a_saved_image(build, layout, tmp_path, transport):
    need("skopeo")
    saved = tmp_path / "saved.tar"
    run("skopeo", "--insecure-policy", "copy", f"oci:{layout}:v1", f"{transport}:{saved}")
    run("gzip", "--keep", saved)

    for name in (saved, f"{saved}.gz", f"{transport}:{saved}"):
        assert facts(api.audit(name)) == facts(api.audit(build))


def test_an_image_in_a_layout_or_a_registry(build, layout, registry, repository, tmp_path):
    need("skopeo")
    login = f"{registry.env['VARIANTKIT_USERNAME']}:{registry.env['VARIANTKIT_PASSWORD']}"
    push = ["--dest-tls-verify=false", "--dest-creds", login, f"oci:{layout}:v1", f"docker://{repository}:v1"]
    run("skopeo", "--insecure-policy", "copy", *push)

    for name in (layout, f"oci:{layout}:v1"):
        assert facts(api.audit(name)) == facts(api.audit(build))
    refused = vk("audit", f"{repository}:v1", "--host", host_file(tmp_path / "atom.json", SSE42), status=3)
    assert f"{repository}:v1 does not fit" in refused.stderr
    assert "has no v2" in vk("audit", f"{repository}:v2", status=1).stderr


def test_of_an_index_the_hosts_platform_is_read(build, tmp_path):
    arm = compile_c(tmp_path / "arm", "int main(void) {}", compiler="aarch64-linux-gnu-gcc").read_bytes()
    layout = Layout(tmp_path / "layout")
    by_platform = {
        "linux/arm64": images.put_image(layout, "arm", {"program": arm}, architecture="arm64"),
        "linux/amd64": images.put_image(layout, "x86", {"libsum.so": (build / "usr/lib/libsum.so.1").read_bytes()}),
    }
    images.put_index(layout, "latest", by_platform)
    pi = json.loads(host_file(tmp_path / "pi.json", ["fp", "asimd"], arch="aarch64").read_text())

    assert api.audit(layout.reference).platform == "linux/x86_64"
    assert api.audit(layout.reference, host=pi).platform == "linux/aarch64"
    assert api.audit(f"{layout.reference}:arm").platform == "linux/aarch64"


def _escaping_tar(path):
    path.write_bytes(images.tar_of({"../outside": b"text"}))


def _link_to_outside(path):
    path.write_bytes(images.tar_of({"lib": images.Link("/usr/lib")}))


def _bomb(path):
    member = tarfile.TarInfo("zeros")
    member.size = 1 << 30
    path.write_bytes(images.COMPRESS["zstd"](member.tobuf()))


def _conda_that_escapes(path):
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("pkg-x-1-0.tar.zst", images.COMPRESS["zstd"](images.tar_of({"../outside": b"text"})))


def _no_binaries(path):
    path.write_bytes(images.tar_of({"README": b"text"}))


def _two_saved_images(path):
    listing = json.dumps([{"Config": "a.json", "Layers": []}] * 2).encode()
    path.write_bytes(images.tar_of({"manifest.json": listing}))


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (_escaping_tar, "leads outside it"),
        (_link_to_outside, "leads outside it"),
        (_conda_that_escapes, "leads outside it"),
        (_bomb, "more bytes than it may"),
        (_no_binaries, "given holds no"),
        (_two_saved_images, "it holds several"),
        (lambda path: path.write_bytes(b"!<arch>\ndebian-binary   0"), "cut short"),
        (lambda path: path.write_bytes(b"\xed\xab\xee\xdb"), "is an RPM package"),
    ],
)
def test_a_bad_package_is_refused_by_its_own_name_and_leaves_nothing(tmp_path, monkeypatch, write, message):
    write(tmp_path / "given")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    with pytest.raises(api.InputError, match=message):
        api.audit(tmp_path / "given")

    assert [path.name for path in tmp_path.iterdir()] == ["given"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("build.d/missing", "is not a file or directory"),
        ("ubuntu:24.04", "starts with its registry"),
        ("https://example.invalid/build.tar.gz", "Download it first"),
    ],
)
def test_a_slip_in_a_path_is_not_taken_for_a_registry(tmp_path, name, message):
    (tmp_path / "build.d").mkdir()

    assert message in vk("audit", name, status=2, cwd=tmp_path).stderr
