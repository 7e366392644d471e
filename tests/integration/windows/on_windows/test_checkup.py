"""`detect`, `select` and `doctor` on this Windows machine."""

import json
import os
import re
import subprocess
import sys

from support.tools import vk, vk_json

LOG = "whisper-cli.exe ended with -1073741795\n"


def test_detect_describes_windows_and_select_takes_what_powershell_saves_of_it(tmp_path):
    printed = vk("detect").stdout
    host = json.loads(printed)
    assert (host["os"], host["arch"], "sse2" in host["cpu"]["flags"]) == ("windows", "x86_64", True)
    assert host["os_version"] == f"10.0.{sys.getwindowsversion().build}"
    assert host["cpu"]["model"]
    assert not host.keys() & {"libc", "metal", "wsl"}

    (tmp_path / "host.json").write_text(printed, "utf-16")
    chosen = vk_json("select", "whisper", "--from", "source", "--host", tmp_path / "host.json")
    assert (chosen["cpu"] == "x64") == ("sse4_2" not in host["cpu"]["flags"])


def test_doctor_checks_the_machine_and_has_no_advice_for_linux():
    done = vk("doctor", "--json", env={"PYTHONVERBOSE": "1"})
    imported = re.findall(r"(?m)^import '(\w+)'", done.stderr)
    assert {"platform", "_wmi"} & set(imported) == {"platform"}, "a slow WMI can crash Python"
    checks = json.loads(done.stdout)["checks"]
    assert {each["subject"].split()[0] for each in checks} == {"System", "CPU", "CUDA", "ROCm", "Vulkan", "SYCL"}
    assert not re.search(r"/dev/|--gpus|container|toolchain", json.dumps(checks))


def doctor_with(stdin):
    command = [sys.executable, "-m", "variantkit", "doctor"]
    return subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=True, timeout=300).stdout


def test_doctor_reads_a_pipe_or_a_file_on_stdin_but_does_not_wait_for_an_empty_pipe(tmp_path):
    assert "install whisper --from upstream" in vk("doctor", input=LOG).stdout
    (tmp_path / "log").write_text(LOG, "utf-16")
    with (tmp_path / "log").open() as file:
        assert "install whisper --from upstream" in doctor_with(file)
    reading, writing = os.pipe()
    assert "best level" in doctor_with(reading)
    for end in (reading, writing):
        os.close(end)
