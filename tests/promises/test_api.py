"""Every name, argument and result attribute that the first release's `variantkit.api` reaches stays."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from promises.compare import lost_surface
from promises.releases import CURRENT, SCRIPTS

from variantkit import api

EVERY_KEY = Path(__file__).with_name("written") / "host.json"


def call(function, *arguments, env=None, **keywords):
    return {"function": function, "arguments": arguments, "keywords": keywords, "env": env or {}}


def sample_calls(stored, hosts, directory):
    """Between them, their results hold an object of each kind."""
    release, card = stored.ref("signed-1"), stored.cards() | {"CUDA_VISIBLE_DEVICES": "0"}
    (directory / "config.toml").write_text(f'[registries."{release}"]\npublic_key = "{stored / "wrong.pub"}"\n')
    distrust = {"VARIANTKIT_CONFIG": directory / "config.toml"}
    return {
        "this machine": call("detect", env=card),
        "every runtime, from source": call("select", "llama", host=EVERY_KEY),
        "a Mac": call("select", "llama", host=EVERY_KEY.with_name("mac.json")),
        "a hidden card": call("select", "qwentts", source=release, host=hosts / "pascal-and-turing.json"),
        "a proven GPU": call("install", "qwentts", source=release, gpu="cuda12-sm75", cpu="sse42", env=card),
        "a GPU that fails": call("install", "qwentts", source=release, env=card | {"STANDIN_CUDA": "wrong"}),
        "a ROCm host": call("install", "qwentts", source=release, hosts=[hosts / "gfx1031.json"], home="elsewhere"),
        "a host with every key": call(
            "install", "qwentts", source=release, hosts=[EVERY_KEY], project=stored / "project"
        ),
        "CPU code": call("audit", stored / "binaries/libggml-cpu-sse42.so", host=hosts / "atom.json"),
        "GPU code": call("audit", stored / "modules", expect="vulkan"),
        "uncertain code": call("audit", stored / "uncertain.so"),
        "an absent version": call("install", "qwentts@9.9", source=release),
        "an unknown runtime": call("select", "qwentts", gpu="no-such-runtime"),
        "an absent GPU": call("select", "qwentts", gpu="cuda", host=hosts / "atom.json"),
        "the wrong key": call("install", "qwentts", source=release, env=distrust),
    }


@pytest.fixture(scope="module")
def described(first_release, stored, hosts, tmp_path_factory):
    """The first release's API, and the current one."""
    directory = tmp_path_factory.mktemp("api")
    (directory / "calls.json").write_text(json.dumps(sample_calls(stored, hosts, directory), default=str))

    def describe(release, name, *earlier):
        own = directory / name
        own.mkdir()
        env = {"VARIANTKIT_HOME": own / "home", "VARIANTKIT_CACHE": own / "cache"}
        done = release.run(SCRIPTS / "describe_api.py", directory / "calls.json", *earlier, env=env, cwd=own)
        (directory / f"{name}.json").write_text(done.stdout)
        return json.loads(done.stdout)

    return describe(first_release, "old"), describe(CURRENT, "new", directory / "old.json")


def test_every_name_argument_and_attribute_stays(described):
    assert lost_surface(*described) == []


def test_the_samples_reach_each_kind_of_object(described):
    assert {
        "api.install has the default hosts=()",
        "api.audit takes path in place 1",
        "api.InputError is a subclass of api.VariantkitError",
        "api.IntegrityError.exit_status = 4",
        "Reporter().task takes unit in place 2",
        "detect().cuda.devices[].capability is str",
        "select().gpus[].devices[].capability is str",
        "select().gpus[].devices[].gfx is str",
        "select().gpus[].devices[].storage_16bit is bool",
        "select().gpus[].part.requires.cuda[] is str",
        "select().rejected[].cause may be OUTRANKED = 11",
        "select().to_json()['rejected'][]['cause'] is str",
        "install().failures[].reason is str",
        "install().record.launch.gpu.proven[] is str",
        "install().record.launch.gpu.path_env['ROCBLAS_TENSILE_LIBPATH'] is str",
        "install().record.hosts[].vulkan.devices[].kind is str",
        "install().record.engine.inference.program is str",
        "install().record.parts[].files[].digest is str",
        "install().record.holds takes path by keyword",
        "install().record.origin.trust",
        "audit().evidence[]['instruction'] is str",
        "audit().uncertain[]['file'] is str",
        "audit().problems[] is str",
        "an absent version fails with exit_status 1",
        "an unknown runtime is api.InputError",
        "an absent GPU is api.NothingFitsError",
        "the wrong key is api.IntegrityError",
        "the wrong key.hint is str",
    } - set(described[0]["offers"]) == set()


def test_a_reporter_written_for_the_first_release_still_hears(stored, hosts):
    heard = set()

    class Listener(api.Reporter):
        def note(self, message):
            heard.add(("note", type(message)))

        def warn(self, message):
            heard.add(("warn", type(message)))

        @contextmanager
        def task(self, label, unit="steps"):
            heard.add((unit, type(label)))
            yield lambda done, total: heard.add(("progress", type(done + total)))

    api.install("qwentts", source=stored.ref("signed-1"), hosts=[hosts / "pascal.json"], reporter=Listener())

    assert {("warn", str), ("bytes", str), ("progress", int)} <= heard
