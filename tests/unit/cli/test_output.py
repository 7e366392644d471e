"""Someone else's text in what a command prints."""

import json
import shlex
from pathlib import Path

import pytest
from support.tools import not_on_windows

from variantkit.cli.commands.list import command as list_engines
from variantkit.cli.output import show_json
from variantkit.config.project import Project
from variantkit.manage.example import example_command
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.record import InstallRecord, Launch, Origin
from variantkit.model.release.engine import Engine


def test_json_holds_no_workflow_command(capsys):
    value = {"reason": "\\###[error]a"}
    show_json(value)
    printed = capsys.readouterr().out
    assert ("##[" in printed, json.loads(printed)) == (False, value)


def test_a_yanks_reason_stays_on_its_line(capsys, monkeypatch):
    install = {"engine": "whisper", "channel": None, "version": "1", "revision": 1, "cpu": "x64", "cpu_levels": []}
    install |= {"from": "source"}
    install |= {"gpu_parts": [], "bytes": 1, "proven": True, "live": False, "yanked": "bad\n  To leave it: other"}
    monkeypatch.setattr("variantkit.manage.summary.installed", lambda *_: [install])
    list_engines(reference="source")
    assert "whisper 1-1 is yanked: bad   To leave it: other" in capsys.readouterr().out.splitlines()


@not_on_windows(reason="its echo reads no backslashes or options")
@pytest.mark.parametrize("said", ["C:\\new", "-n"])
def test_the_printed_example_does_not_leave_its_input_to_echo(said):
    engine = Engine.of(Project.load().recipe("qwentts"))
    engine = engine.model_copy(update={"example": engine.example.model_copy(update={"stdin": said})})
    record = InstallRecord(
        id="1", engine=engine, parts=(), launch=Launch(cpus=()), origin=Origin(), request=Preferences()
    )
    assert shlex.split(example_command(record, engine, Path("/run.sh"), "vk").text)[:3] == ["printf", "%s\\n", said]
