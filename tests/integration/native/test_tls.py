"""The pinned OpenSSL behind its stubs, in a small client: on each platform, and on a CPU that it cannot run on."""

import shutil
from pathlib import Path
from unittest import mock

import cmake
import pytest
from support.https_hub import https_hub, self_signed
from support.tools import BUILD_CACHE, need, run
from support.windows_wheel import mingw_compiler
from support.wine import PLATFORM, running_wine

from variantkit.audit.needs import counted_uses
from variantkit.audit.tree import read_files
from variantkit.config.project import Project
from variantkit.reporter import SILENT
from variantkit.sources.native import additions_for
from variantkit.toolchains.openssl import FOLDER, TlsSource

pytestmark = pytest.mark.long

VARIANTS = Project.load().variants
PROJECT = """cmake_minimum_required(VERSION 3.14)
project(client C)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/variantkit-out)
find_package(OpenSSL REQUIRED)
add_executable(client client.c)
target_link_libraries(client OpenSSL::SSL)
"""
CLIENT = """#include <openssl/ssl.h>
int main(int count, char **words) {
    if (count < 2) return 0;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_default_verify_paths(context);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    BIO *connection = BIO_new_ssl_connect(context);
    char said[200];
    BIO_set_conn_hostname(connection, words[1]);
    BIO_snprintf(said, sizeof said, "%s: %d %d %d %d %d %d %d %.1f",
                 OpenSSL_version(OPENSSL_VERSION), 1, 2, 3, 4, 5, 6, 7, 8.5);
    fputs(said, stdout);
    return BIO_do_connect(connection) != 1;
}
"""


def options_for(platform):
    with mock.patch.dict("os.environ", BUILD_CACHE):
        tls = TlsSource(VARIANTS.tls.package_for(platform))
        tls.fetch(SILENT)
        return tls.options


def client_for(platform, compiler, directory, *more):
    need(compiler, "make")
    (directory / "CMakeLists.txt").write_text(PROJECT)
    (directory / "client.c").write_text(CLIENT)
    options = [f"-D{name}={value}" for name, value in options_for(platform).items()]
    program = Path(cmake.CMAKE_BIN_DIR, "cmake")
    run(program, "-S", directory, "-B", directory, f"-DCMAKE_C_COMPILER={compiler}", *options, *more)
    run(program, "--build", directory)
    return directory / "variantkit-out/client"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return client_for("linux/x86_64", "cc", tmp_path_factory.mktemp("client"))


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with https_hub(*self_signed(tmp_path_factory.mktemp("keys") / "hub")) as running:
        yield running


def ask(hub, *command, status=0, **env):
    address = hub.url.removeprefix("https://").rstrip("/")
    return run(*command, address, env={"SSL_CERT_FILE": hub.certificate} | env, status=status).text


def test_the_pinned_library_verifies_a_server(client, hub, tmp_path):
    (tmp_path / "openssl.cnf").write_text("config_diagnostics = 1\nopenssl_conf = missing\n")

    said = ask(hub, client, OPENSSL_CONF=tmp_path / "openssl.cnf")

    assert said.startswith(VARIANTS.tls.package_for("linux/x86_64").title)
    assert said.endswith(": 1 2 3 4 5 6 7 8.5")
    ask(hub, client, status=1, SSL_CERT_FILE=None)


def test_a_cpu_without_sse3_gets_the_hosts_library(client, hub):
    need("qemu-x86_64")
    loaded = ask(hub, "qemu-x86_64", "-cpu", "qemu64,-pni", "-E", "LD_DEBUG=files", client)
    assert "libssl.so.3" in loaded
    assert FOLDER not in loaded
    assert FOLDER in ask(hub, "qemu-x86_64", "-cpu", "qemu64", "-E", "LD_DEBUG=files", client)


def test_with_no_library_only_tls_fails(client, hub, tmp_path):
    alone = shutil.copy(client, tmp_path)
    (tmp_path / "libssl.so.3").write_text("damaged")

    run(alone, env={"LD_LIBRARY_PATH": tmp_path})
    assert "HTTPS needs OpenSSL" in ask(hub, alone, status=69, LD_LIBRARY_PATH=tmp_path)


@pytest.mark.parametrize(("folder", "flags"), [(f"lib/{FOLDER}", []), ("lib", ["pni"])])
def test_the_audit_excuses_the_library_only_where_the_stubs_open_it(client, folder, flags):
    [binary] = read_files([(client.parent / FOLDER / "libssl.so.3", f"{folder}/libssl.so.3")]).binaries
    assert list(counted_uses(binary, VARIANTS)) == flags


def test_a_cross_build_for_arm_verifies_a_server(hub, tmp_path):
    need("qemu-aarch64")
    client = client_for("linux/aarch64", "aarch64-linux-gnu-gcc", tmp_path)

    said = ask(hub, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a53", client)

    assert said.startswith(VARIANTS.tls.package_for("linux/aarch64").title)
    assert said.endswith(": 1 2 3 4 5 6 7 8.5")


@pytest.mark.builds
def test_windows_verifies_a_server_without_the_visual_cpp_runtime(hub, tmp_path):
    client = client_for(PLATFORM, mingw_compiler(), tmp_path, "-DCMAKE_SYSTEM_NAME=Windows").with_suffix(".exe")
    carried = read_files((file, file.name) for file in (client.parent / FOLDER).iterdir()).binaries
    assert len(carried) == 2
    assert not {name for binary in carried for name in binary.needed} & VARIANTS.audit.msvc_libraries.keys()
    address = hub.url.removeprefix("https://")

    with running_wine(tmp_path) as wine:
        said = wine.run(client, address, env={"SSL_CERT_FILE": Path(hub.certificate)}).stdout
        wine.run(client, address, status=1)

    assert said.startswith(VARIANTS.tls.package_for(PLATFORM).title)
    assert said.endswith(": 1 2 3 4 5 6 7 8.5")


@pytest.mark.parametrize(("platform", "target"), [("darwin/aarch64", "arm64"), ("darwin/x86_64", "x86_64")])
def test_the_stubs_link_for_macos(tmp_path, platform, target):
    need("clang-19", "ld64.lld-19")
    stubs = ["-I", options_for(platform)["VARIANTKIT_TLS_PACKAGE"], additions_for("tls") / "stubs.S"]
    (tmp_path / "user.c").write_text(
        "void SSL_new(void); void use(void) { SSL_new(); } void variantkit_tls_function(void) {}"
    )
    linking = ["-shared", "-nostdlib", "-fuse-ld=lld", "-o", tmp_path / "user.dylib"]

    run("clang-19", f"--target={target}-apple-macos13.3", *stubs, tmp_path / "user.c", *linking)

    [binary] = read_files([(tmp_path / "user.dylib", "user.dylib")]).binaries
    assert (binary.platform, binary.exports) == (platform, {"use", "variantkit_tls_function"})
