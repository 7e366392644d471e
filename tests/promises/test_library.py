"""The first release installs a core that is also a library, and an upgrade adds the names that it left out."""

from support import engines
from support.tools import BUILD_CACHE, KEPT, run


def test_it_installs_the_current_whisper(old, new, home):
    built = KEPT / "cache/parts"
    new("build", "whisper", "--cpu", "x64", "--quick", "--out", built, env=BUILD_CACHE)
    new("mirror", f"oci:{built}", f"oci:{home.parent / 'layout'}", "--engine", "whisper")
    current = home / "engines/whisper/current"

    assert old.json("install", "whisper", "--from", f"oci:{home.parent / 'layout'}")["proven"]
    assert "encode time" in run(current / "run.sh", *engines.brief_compute()).stderr
    assert not (current / "include").exists()

    new("upgrade", "whisper")
    assert (current / "include/whisper.h").is_file()
    assert (current / "lib/libwhisper.so").is_file()
