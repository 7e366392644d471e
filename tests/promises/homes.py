"""Homes that a released commit wrote, and how to see what their launchers do."""

from support.tools import run


def write_lived_in(old, stored, hosts, directory):
    """Three installs of revision 1, from a repository that has since moved on to revision 2.

    From the oldest: --cpu x64 with no GPU; --gpu cuda; and the live one, with --host for a CUDA and a ROCm machine.
    """
    home = directory / "home"
    old = old.using(VARIANTKIT_HOME=home, VARIANTKIT_CACHE=directory / "cache")
    install = ["install", "qwentts", "--from", stored.put("signed-1", directory / "repository")]
    old(*install, "--cpu", "x64", "--gpu", "none")
    old(*install, "--gpu", "cuda", env=stored.cards())
    old(*install, "--host", hosts / "turing.json", "--host", hosts / "gfx1031.json")
    stored.put("signed-2", directory / "repository")
    return home


def copy(home, destination):
    """Files that were hard links of each other still are, but none is shared with the original."""
    run("cp", "-a", home, destination)
    return destination


def launch(home, engine="qwentts", **options):
    return backend_of(home / "engines" / engine / "bin/qwen-tts", **options)


def backend_of(program, **options):
    """Makes the stand-in engine compute, and returns the backend that it used."""
    done = run(program, input="AB", **options)
    assert done.stdout == "sum 131, names of 128\n"
    return next(line.split()[1] for line in done.stderr.splitlines() if line.startswith("backend: "))


def launch_environment(home, scratch):
    """The variables that run.sh gives to the engine, with the install's own path as INSTALL."""
    runner = scratch / "print-environment"
    runner.write_text("#!/bin/sh\nexec env -0\n")
    runner.chmod(0o755)
    # The tests hide the machine's GPUs with this variable, and run.sh lets the user's value win.
    env = {"VARIANTKIT_RUNNER": runner, "CUDA_VISIBLE_DEVICES": None}
    before = set(run(runner, env=env).stdout.split("\0"))
    after = set(run(home / "engines/qwentts/run.sh", env=env).stdout.split("\0"))
    install = str((home / "engines/qwentts/current").resolve())
    return dict(each.replace(install, "INSTALL").split("=", 1) for each in after - before if not each.startswith("_="))
