"""What llama's core has beside its server: HTTPS, the check of origins, its commit and its other programs."""

import filecmp
import json
import re
import shutil
import subprocess
from contextlib import suppress

import pytest
import requests
from support import engines
from support.https_hub import FILE, REPOSITORY, https_hub, self_signed
from support.hub import loopback_hub
from support.registry import free_port, wait_for
from support.servers import FOREIGN, serving, status_of
from support.tools import BUILD_CACHE, KEPT, in_mount, need, run, vk, vk_json
from support.tools import REPOSITORY as CHECKOUT

from variantkit.config.project import Project

pytestmark = pytest.mark.builds
QUESTION = ["-p", "The capital of France is", "-n", "4", "-c", "256", "-t", "2", "--temp", "0", "-no-cnv"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    home = tmp_path_factory.mktemp("llama")
    done = vk("install", "llama", "--toolchain", "portable", "--no-page", env=BUILD_CACHE | {"VARIANTKIT_HOME": home})
    assert "compile hints" not in done.stderr
    return home / "engines/llama"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with https_hub(*self_signed(tmp_path_factory.mktemp("keys") / "hub"), engines.model("llama")) as running:
        yield running


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """A certificate for another name, and its key."""
    return self_signed(tmp_path_factory.mktemp("keys") / "stranger", "DNS:elsewhere.invalid")


def using(hub, directory, **trust):
    unset = dict.fromkeys(("SSL_CERT_FILE", "SSL_CERT_DIR", "HF_TOKEN", "HF_HUB_OFFLINE"))
    return unset | {"MODEL_ENDPOINT": None, "HF_ENDPOINT": hub.url, "LLAMA_CACHE": directory / "models"} | trust


def trusts(llama, hub, directory, **trust):
    """Whether llama talks to the hub on a host whose /etc is `directory`/etc."""
    (directory / "etc").mkdir(exist_ok=True)
    hub.asked, hub.connections = [], 0
    command = [llama / "bin/llama-completion", "-hf", "someone/nothing"]
    done = in_mount(f"mount --bind {directory}/etc /etc", *command, env=using(hub, directory, **trust), status=1)
    assert hub.connections, done.text
    return bool(hub.asked)


def place(certificate, path):
    """HASH in a name stands for the subject's, as in a directory of certificates."""
    subject = run("openssl", "x509", "-noout", "-hash", "-in", certificate).stdout.strip()
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(certificate, path.with_name(path.name.replace("HASH", subject)))


def test_hf_downloads_a_model_over_https_and_runs_it(llama, hub, tmp_path):
    env = using(hub, tmp_path, SSL_CERT_FILE=hub.certificate)
    assert "Paris" in run(llama / "bin/llama-completion", "-hf", REPOSITORY, *QUESTION, env=env).stdout
    assert filecmp.cmp(next(tmp_path.rglob(FILE)), hub.model, shallow=False)


@pytest.mark.parametrize(
    "path",
    [
        pytest.param("ssl/certs/ca-certificates.crt", id="Debian"),
        pytest.param("pki/ca-trust/extracted/pem/tls-ca-bundle.pem", id="Fedora"),
        pytest.param("pki/tls/certs/ca-bundle.crt", id="RHEL"),
        pytest.param("ssl/ca-bundle.pem", id="SUSE"),
        pytest.param("ssl/cert.pem", id="Alpine"),
        pytest.param("ssl/certs/HASH.0", id="no bundle"),
    ],
)
def test_the_hosts_certificates_decide(llama, hub, stranger, tmp_path, path):
    place(stranger[0], tmp_path / "etc" / path)
    assert not trusts(llama, hub, tmp_path)
    place(hub.certificate, tmp_path / "etc" / path)
    assert trusts(llama, hub, tmp_path)


def test_the_variables_win_over_the_hosts_certificates(llama, hub, stranger, tmp_path):
    place(hub.certificate, tmp_path / "own/HASH.0")
    assert trusts(llama, hub, tmp_path, SSL_CERT_DIR=tmp_path / "own")
    assert trusts(llama, hub, tmp_path, SSL_CERT_DIR=tmp_path / "own", SSL_CERT_FILE=stranger[0])

    place(hub.certificate, tmp_path / "etc/ssl/certs/HASH.0")
    assert trusts(llama, hub, tmp_path, SSL_CERT_FILE="")
    assert not trusts(llama, hub, tmp_path, SSL_CERT_FILE=stranger[0])
    assert not trusts(llama, hub, tmp_path, SSL_CERT_DIR=tmp_path / "missing")


def test_a_trusted_certificate_for_another_name_is_refused(llama, stranger, tmp_path):
    with https_hub(*stranger) as impostor:
        assert not trusts(llama, impostor, tmp_path, SSL_CERT_FILE=stranger[0])


def test_the_server_speaks_https(llama, hub):
    port, key = free_port(), hub.certificate.with_name("key.pem")
    tls = ["--ssl-cert-file", hub.certificate, "--ssl-key-file", key]

    def is_ready():
        assert server.poll() is None
        with suppress(requests.ConnectionError):
            return requests.get(f"https://127.0.0.1:{port}/health", verify=hub.certificate, timeout=30).ok

    command = [llama / "run.sh", "-m", hub.model, "--port", str(port), "-c", "256", "-t", "1", *tls]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(is_ready)
        finally:
            server.kill()


def test_the_tls_library_is_private_and_carries_its_licence(llama):
    need("nm")
    for file in (llama / "current/lib").glob("*llama*"):
        symbols = run("nm", "--dynamic", file).stdout
        assert not re.search(r" (SSL|X509|EVP|OPENSSL|CRYPTO|BIO)_", symbols), file
        assert bytes(KEPT) not in file.read_bytes(), file
    assert "Apache License" in (llama / "current/licenses/openssl/LICENSE.txt").read_text()
    assert vk_json("audit", llama / "current")["cpu_flags"] == []


def test_no_other_site_can_use_the_router_and_its_own_page_can_under_any_name(llama, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models/small.gguf").symlink_to(engines.model("llama"))
    router = [llama / "run.sh", "--models-dir", tmp_path / "models", "-c", "256", "-t", "1"]
    question = {"model": "small", "prompt": "Hello", "n_predict": 1}
    own_page = {"Origin": "http://box.example:8080", "Host": "box.example:8080"}

    with serving(*router, env={"LLAMA_CACHE": tmp_path / "cache"}) as address:
        assert status_of(address, FOREIGN, "DELETE", "/models?model=small") == 403
        assert status_of(address, FOREIGN, "POST", "/completion", data=json.dumps(question)) == 403
        for headers in ({}, own_page, {"Origin": "http://localhost:3000"}):
            assert status_of(address, headers, "POST", "/completion", json=question) == 200


@pytest.mark.parametrize(
    ("arguments", "env", "statuses"),
    [
        (["--cors-origins", FOREIGN["Origin"]], {}, [200, 403]),
        ([], {"LLAMA_ARG_CORS_ORIGINS": "*"}, [200, 200]),
        ([], {"VARIANTKIT_ORIGINS": FOREIGN["Origin"]}, [200, 403]),
    ],
)
def test_the_users_own_origins_win(llama, tmp_path, arguments, env, statuses):
    with serving(llama / "run.sh", *arguments, env=env | {"LLAMA_CACHE": tmp_path}) as address:
        assert [status_of(address, each) for each in (FOREIGN, {"Origin": "https://third.example"})] == statuses


def test_the_version_names_upstreams_commit(llama):
    commit = Project.load().recipe("llama").source.upstream_commit or "unknown"
    assert commit in run(llama / "run.sh", "--version").text


def test_a_split_model_still_answers(llama, tmp_path):
    run(llama / "bin/llama-gguf-split", "--split-max-tensors", "200", engines.model("llama"), tmp_path / "part")
    first, _ = sorted(tmp_path.glob("part-*.gguf"))
    assert "Paris" in run(llama / "bin/llama-completion", "-m", first, *QUESTION).stdout


def test_perplexity_finds_english_likely(llama):
    text = ["-f", CHECKOUT / "LICENSE", "-c", "64", "-b", "64", "--chunks", "2", "-t", "2"]
    log = run(llama / "bin/llama-perplexity", "-m", engines.model("llama"), *text).text
    assert 1 <= float(re.search(r"PPL = ([0-9.]+)", log)[1]) < 50


@pytest.mark.parametrize("program", ["llama-mtmd-cli", "llama-tts"])
def test_the_programs_for_other_kinds_of_model_start(llama, program):
    assert "--mmproj" in run(llama / "bin" / program, "--help").text


def test_each_library_keeps_to_its_own_cxx_runtime(llama):
    """Otherwise one frees another's locale, as llama-bench's JSON shows."""
    need("readelf")
    libraries = sorted(path for path in (llama / "current/lib").glob("lib*.so*") if not path.is_symlink())
    assert libraries
    assert [path.name for path in libraries if "SYMBOLIC" not in run("readelf", "--dynamic", path).stdout] == []
    brief = ["-p", "8", "-n", "1", "-r", "1", "-t", "2", "-o", "json"]
    assert "avg_ts" in run(llama / "bin/llama-bench", "-m", engines.model("llama"), *brief).stdout


def test_a_model_is_checked_by_its_perplexity_and_one_with_nan_is_bad_input(llama, tmp_path):
    env, model = {"VARIANTKIT_HOME": llama.parents[1]}, engines.model("llama")
    assert 5 < vk_json("verify", "llama", "--model", model, env=env)["tests"][-1]["answer"]["perplexity"] < 40

    with shutil.copy(model, tmp_path / "nan.gguf").open("r+b") as damaged:
        damaged.seek(model.stat().st_size // 2)
        damaged.write(b"\xff" * 4_000_000)
    assert "llama cannot use" in vk("verify", "llama", "--model", damaged.name, env=env, status=2).stderr


def test_the_program_llama_is_linked_and_run_still_means_the_server(llama, tmp_path):
    env = {"VARIANTKIT_HOME": llama.parents[1]}
    vk("link", "llama", "--dir", tmp_path / "bin", env=env)
    assert "Paris" in run(tmp_path / "bin/llama", "completion", "-m", engines.model("llama"), *QUESTION).stdout
    assert "--port" in vk("run", "llama", "--", "--help", env=env).stdout


@pytest.mark.parametrize(("name", "quantisation"), [("llama", "Q8_0"), ("llama-experts", "Q4_K_M")])
def test_the_default_servers_graphs_reach_the_kernels(llama, tmp_path, name, quantisation):
    run(llama / "bin/llama-quantize", engines.model(name), tmp_path / "model.gguf", quantisation)
    shown = {"VARIANTKIT_SHOW_KERNELS": 1}
    with (
        (tmp_path / "log").open("w") as log,
        serving(llama / "run.sh", "-m", tmp_path / "model.gguf", env=shown, stderr=log) as address,
    ):
        for first in (100, 300):
            asked = {"prompt": list(range(first, first + 150)), "n_predict": 3, "ignore_eos": True}
            assert requests.post(f"{address}/completion", json=asked, timeout=600).ok

    told = set(re.findall(r"variantkit: (\w+ \w+: .+)", (tmp_path / "log").read_text()))
    # A router's few weights are F32.
    assert {line for line in told if "ggml's" in line} <= {"MUL_MAT f32: ggml's code"}
    product = "MUL_MAT q8_0" if name == "llama" else "MUL_MAT_ID q4_K"
    assert {
        f"{op}: own kernel, by {way}" for op in (product, "FLASH_ATTN_EXT f16") for way in ("rows", "panels")
    } <= told


def test_run_passes_a_repositorys_model_and_projector(llama, tmp_path):
    with loopback_hub(tmp_path / "hf") as running:
        running.files |= {f"me/seeing/{name}": b"GGUF" for name in ("m-Q4_K_M.gguf", "mmproj-F16.gguf")}
        env = running.env | {"VARIANTKIT_HOME": llama.parents[1], "VARIANTKIT_RUNNER": "echo"}
        first, again = (vk("run", "llama", "--model", "hf:me/seeing", env=env).stdout for _ in range(2))
    assert re.search(r" -m \S+/m-Q4_K_M.gguf --mmproj \S+/mmproj-F16.gguf$", first)
    assert again == first
