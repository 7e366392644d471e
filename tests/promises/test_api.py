"""The functions, keywords, results and errors of `variantkit.api` that the released docs show all stay."""

import inspect
import json
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from promises.documented import FUNCTIONS
from promises.homes import backend_of
from promises.releases import SECOND, only

from variantkit import api


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_takes_its_arguments_and_demands_no_others(name):
    signature = inspect.signature(getattr(api, name))
    arguments = [word for word in FUNCTIONS[name] if not word.endswith("=")]
    keywords = dict.fromkeys(word.removesuffix("=") for word in FUNCTIONS[name] if word.endswith("="))

    assert list(signature.bind(*arguments).arguments) == arguments
    assert signature.bind(*arguments, **keywords).arguments.keys() == {*arguments, *keywords}


@pytest.mark.parametrize("kind", ["InputError", "NothingFitsError", "IntegrityError", "CancelledError"])
def test_every_error_is_a_variantkit_error(kind):
    assert issubclass(getattr(api, kind), api.VariantkitError)


@pytest.mark.parametrize(("gpu", "kind", "status"), [("no-such", api.InputError, 2), ("cuda", api.NothingFitsError, 3)])
def test_an_error_has_a_message_a_hint_and_an_exit_status(hosts, gpu, kind, status):
    with pytest.raises(kind) as raised:
        api.select("qwentts", gpu=gpu, host=hosts / "atom.json")

    assert gpu in raised.value.message.lower()
    assert isinstance(raised.value.hint, str | None)
    assert raised.value.exit_status == status


def test_a_host_is_a_profile_a_dictionary_or_a_file(hosts):
    file, detected = hosts / "atom.json", api.detect()
    assert isinstance(detected, api.Host)
    for host in (detected, json.loads(file.read_bytes()), file, str(file)):
        assert isinstance(api.select("whisper", gpu="none", host=host), api.Selection)


def test_an_audit_says_whether_it_fits():
    report = api.audit(shutil.which("true"), expect="cuda")
    assert isinstance(report, api.AuditReport)
    assert report.fits is False


def test_pull_returns_paths(tmp_path):
    (tmp_path / "model.bin").touch()
    assert list(api.pull("whisper", tmp_path / "model.bin")) == [tmp_path / "model.bin"]


def test_an_event_cancels_an_install():
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(api.CancelledError):
        api.install("llama", offline=True, cancel=cancel)


def test_a_released_home_goes_through_its_whole_life(old_home, monkeypatch, tmp_path):
    monkeypatch.setenv("VARIANTKIT_HOME", str(tmp_path / "elsewhere"))
    assert [type(each) for each in api.list_installed(home=old_home)] == [api.InstallInfo] * 3
    assert isinstance(api.check_upgrade("qwentts", home=old_home), api.AvailableUpgrade)

    upgraded = api.upgrade("qwentts", home=old_home)

    assert (type(upgraded), upgraded.install.release) == (api.Upgraded, "2026.8-2")
    assert api.check_upgrade("qwentts", home=old_home) is None
    assert api.rollback("qwentts", home=old_home).release == "2026.8-1"
    assert isinstance(api.verify("qwentts", repair=True, home=old_home), api.Verified)
    assert isinstance(api.remove("qwentts", home=old_home), api.Removed)
    assert api.list_installed(home=old_home) == []


@only(SECOND)
def test_install_and_export_return_their_results(stored, tmp_path):
    source = stored.ref("signed-1")
    first, again = (api.install("qwentts", source=source) for _ in range(2))

    assert (type(first), first.changed, again.changed) == (api.Installed, True, False)
    assert backend_of(Path(first.launcher)) == "CPU"
    assert isinstance(api.export("qwentts", "dir", tmp_path / "out", source=source, gpus=["none"]), api.Exported)
    with pytest.raises(api.IntegrityError) as raised:
        api.install("qwentts", source=source, key=stored / "wrong.pub")
    assert raised.value.exit_status == 4


@only(SECOND)
def test_a_subclass_of_reporter_hears_messages_and_progress(stored, hosts):
    heard = set()

    class Listener(api.Reporter):
        def warn(self, message):
            heard.add(("warn", type(message)))

        @contextmanager
        def task(self, label, unit="steps"):
            heard.add((unit, type(label)))
            yield lambda done, total: heard.add(("progress", type(done + total)))

    api.install("qwentts", source=stored.ref("signed-1"), hosts=[hosts / "pascal.json"], reporter=Listener())

    assert {("warn", str), ("bytes", str), ("progress", int)} <= heard


def test_a_reporter_has_confirm():
    assert api.Reporter().confirm("Download 2 GB?") is True
