"""Runs a released commit's commands, each in a fork, so that its modules are imported only once.

It first prints where `variantkit` came from. Then each line of stdin is `[arguments, environment]` in JSON, and is
answered with a line of `[status, stdout, stderr]`.
"""

import importlib
import json
import multiprocessing
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

import variantkit
from variantkit.cli.main import main

# The first three are programs of their own. The hub's library reads its variables once, when it is imported.
NOT_IMPORTED = ("variantkit.__main__", "variantkit.bridge", "variantkit.builder.bridge_startup", "variantkit.net.hub")


def command(arguments, env, stdout, stderr):
    for number, file in enumerate((os.open(os.devnull, os.O_RDONLY), stdout.fileno(), stderr.fileno())):
        os.dup2(file, number)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [str(Path(variantkit.__file__).with_name("__main__.py")), *arguments]
    main()


def answer(arguments, env):
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        child = multiprocessing.get_context("fork").Process(target=command, args=(arguments, env, stdout, stderr))
        child.start()
        child.join()
        stdout.seek(0)
        stderr.seek(0)
        return child.exitcode, stdout.read(), stderr.read()


for module in pkgutil.walk_packages(variantkit.__path__, "variantkit."):
    if not module.name.startswith(NOT_IMPORTED):
        importlib.import_module(module.name)
assert "huggingface_hub" not in sys.modules

print(variantkit.__file__, flush=True)
for line in sys.stdin:
    print(json.dumps(answer(*json.loads(line))), flush=True)
