"""Building programs against an install."""

import re
import shlex

from support.tools import REPOSITORY, compile_c, need, run


def documented(language, containing=""):
    """The first such code block of docs/how-to/embed.md."""
    blocks = re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / "docs/how-to/embed.md").read_text())
    return next(block for block in blocks if containing in block)


def compile_against(prefix, module, output, source):
    need("pkg-config")
    flags = run("pkg-config", "--cflags", "--libs", module, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}).stdout
    return compile_c(output, source, *shlex.split(flags))
