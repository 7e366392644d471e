"""An application that fetches its own engine and model. docs/how-to/embed.md says how to freeze it."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from variantkit import api


class Console(api.Reporter):
    def note(self, message: str) -> None:
        print(message, file=sys.stderr)

    warn = note

    @contextmanager
    def task(self, label: str, unit: str = "steps") -> Iterator[api.Progress]:
        self.note(label)
        yield lambda done, total: print(f"  {done} of {total} {unit}", end="\r", file=sys.stderr)


def main(recording: str) -> int:
    try:
        installed = api.install("whisper", reporter=Console())
        (model,) = api.pull("whisper", "base.en", reporter=Console())
    except api.VariantkitError as error:
        print(error.message, error.hint, file=sys.stderr)
        return error.exit_status
    # PyInstaller points this at the application's own libraries, which are not for the engine or a GPU's driver.
    env = os.environ | {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH_ORIG", "")}
    return subprocess.call([installed.launcher, "--no-prints", "-m", model, "-f", recording], env=env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
