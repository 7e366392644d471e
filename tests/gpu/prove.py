"""Builds whisper from the bundle around this file, tests it on a GPU and writes a report. It needs no network."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
MANIFEST = "bundle.json"
MODEL = "whisper-tiny.bin"
AUDIO = "jfk.wav"
TRANSCRIBE = ["-m", MODEL, "-f", AUDIO, "--no-timestamps", "--no-fallback", "-bs", "1", "-bo", "1"]
SPOKEN = "ask not what your country can do for you ask what you can do for your country"
DEVICE_LINE = re.compile(r"(?m)^.*(?:total size =|whisper_backend_init_gpu:|(?:encode|decode|total) time =).*$")
TRANSCRIPTION_SECONDS = 900
ERROR_LINES = 25


class FailedError(Exception):
    pass


def python_version():
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def transcription_faults(transcript, log, gpu_devices):
    """`gpu_devices` are ggml's names for those that passed the self-test. whisper falls back to the CPU unasked."""
    faults = []
    if SPOKEN not in " ".join(re.findall(r"[a-z]+", transcript.lower())):
        faults.append("the transcript is not what was said")
    if not gpu_devices:
        return faults
    if not set(re.findall(r"(\S+) total size =", log)) & set(gpu_devices):
        faults.append("the weights were not on the GPU")
    started = set(re.findall(r"using (\S+) backend", log)) - set(re.findall(r"failed to initialize (\S+) backend", log))
    if not started & set(gpu_devices):
        faults.append("whisper did not compute on the GPU")
    return faults


def cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


class Proving:
    """The report is rewritten at each step, so that a run that is killed leaves one which says so."""

    def __init__(self, arguments, commit):
        self.arguments = arguments
        self.commit = commit
        self.timings = []
        self.sections = []
        self.gpu_devices = []

    def variantkit(self, *words):
        # With -S, no package of this machine's can stand in for one that the bundle lacks.
        command = [sys.executable, "-S", "-P", "-m", "variantkit", *words]
        errors = []
        with (HERE / "stdout").open("w+") as output:
            with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, errors="replace") as child:
                for line in child.stderr:
                    print(line, end="", file=sys.stderr, flush=True)
                    errors.append(line)
            output.seek(0)
            return subprocess.CompletedProcess(command, child.returncode, output.read(), "".join(errors[-ERROR_LINES:]))

    def quote(self, title, text):
        from variantkit.manage.report import private_names  # noqa: PLC0415 - only once main() has found the bundle
        from variantkit.manage.report_text import code_block  # noqa: PLC0415

        self.sections.append(f"{title}\n\n{code_block(private_names([HERE]).removed_from(text))}")

    def require_success(self, done, program):
        if done.returncode:
            self.quote(f"### Errors of {program}", "\n".join(done.stderr.splitlines()[-ERROR_LINES:]))
            raise FailedError(f"{program} exited with status {done.returncode}")

    def install(self):
        choices = ["--from", "source", "--toolchain", "host", "--gpu", self.arguments.gpu]
        choices += ["--allow-software-gpu"] if self.arguments.allow_software_gpu else []
        self.require_success(self.variantkit("install", "whisper", *choices), "`variantkit install`")

    def verify(self):
        from variantkit.manage.report import Report  # noqa: PLC0415 - as above
        from variantkit.manage.report_text import markdown  # noqa: PLC0415

        done = self.variantkit("verify", "whisper", "--model", str(HERE / MODEL), "--report", "--json")
        report = Report.model_validate_json(done.stdout) if done.stdout else None
        self.sections += [markdown(report)] if report else []
        self.require_success(done, "`variantkit verify`")
        self.gpu_devices = [device for device in report.tested if device != "CPU"]
        if self.arguments.gpu != "none" and not self.gpu_devices:
            raise FailedError("the install uses no GPU")

    def transcribe(self):
        command = [HERE / "home/engines/whisper/run.sh", *TRANSCRIBE]
        try:
            done = subprocess.run(
                command, cwd=HERE, capture_output=True, errors="replace", timeout=TRANSCRIPTION_SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            raise FailedError("whisper timed out") from None
        self.quote(f"### Transcript of {AUDIO}", done.stdout)
        self.quote("From whisper's log:", "\n".join(DEVICE_LINE.findall(done.stderr)))
        self.require_success(done, "whisper")
        if faults := transcription_faults(done.stdout, done.stderr, self.gpu_devices):
            raise FailedError("; ".join(faults))

    def write(self, result):
        cores = len(os.sched_getaffinity(0))
        table = [f"| Step | Wall time on {cores} cores | CPU time |", "|---|--:|--:|", *self.timings]
        head = [f"# Proof of `--gpu {self.arguments.gpu}`", result, f"Bundled from commit {self.commit}."]
        text = "\n\n".join([*head, "\n".join(table), *self.sections])
        self.arguments.report.write_text(f"{text}\n", encoding="utf-8")

    def step(self, title, action):
        self.write(f"**FAILED**: it stopped in the step '{title}'.")
        wall, cpu = time.monotonic(), cpu_seconds()
        try:
            action()
        finally:
            self.timings.append(f"| {title} | {time.monotonic() - wall:.1f} s | {cpu_seconds() - cpu:.1f} s |")

    def run(self):
        is_resumed = (HERE / "cache/builds").exists()
        try:
            self.step("Install, reusing an earlier build" if is_resumed else "Build and install", self.install)
            self.step("Verify", self.verify)
            self.step("Transcribe", self.transcribe)
        except FailedError as failure:
            self.write(f"**FAILED**: {failure}.")
            return 1
        self.write("**PASSED**" if self.gpu_devices else "**PASSED** on the CPU. No GPU was tried.")
        return 0


def use_only_the_bundle():
    (HERE / "config.toml").touch()
    places = {"VARIANTKIT_HOME": "home", "VARIANTKIT_CACHE": "cache", "VARIANTKIT_CONFIG": "config.toml"}
    os.environ.update({name: str(HERE / place) for name, place in places.items()}, PYTHONPATH=str(HERE / "site"))
    sys.path.insert(0, str(HERE / "site"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", required=True, help="a runtime or a part, as for `install`; none tries only the CPU")
    parser.add_argument("--allow-software-gpu", action="store_true", help="accept a device such as lavapipe")
    parser.add_argument("--report", type=Path, default=Path("report.md"), help="default: %(default)s")
    arguments = parser.parse_args()
    if not (HERE / MANIFEST).is_file():
        parser.error("this runs only inside a bundle, which tests/gpu/bundle makes")
    made_for = json.loads((HERE / MANIFEST).read_text())
    if (made_for["python"], made_for["machine"]) != (python_version(), platform.machine()):
        parser.error(
            f"the bundle is for Python {made_for['python']} on {made_for['machine']}; "
            f"make one on {platform.machine()} with --python {python_version()}"
        )
    use_only_the_bundle()
    status = Proving(arguments, made_for["commit"]).run()
    from variantkit.cli.output import plain  # noqa: PLC0415 - only now that the bundle is found

    print(plain(arguments.report.read_text(encoding="utf-8")), end="")
    return status


if __name__ == "__main__":
    raise SystemExit(main())
