"""Running variantkit on a terminal."""

import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress


def on_terminal(*arguments, typed="", env=None, columns=80):
    """Its exit status, and the lines that the terminal was sent."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    merged = {name: str(value) for name, value in (os.environ | {"NO_COLOR": 1} | (env or {})).items() if value}
    command = [sys.executable, "-m", "variantkit", *map(str, arguments)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=merged) as child:
        os.close(theirs)
        os.write(ours, typed.encode())
        shown = b""
        with suppress(OSError):  # how Linux reports the other end's closing
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return child.returncode, shown.decode().splitlines()
