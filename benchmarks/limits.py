"""Each stated limit at a large size and at ten times that, to show that the cost grows no faster than the input."""

import io
import json
import tarfile
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from harness import WORK, row
from support import hosts, small_releases

from variantkit.archives.extraction import extract, tar_entries
from variantkit.archives.unzip import zip_entries
from variantkit.config.project import Project
from variantkit.config.reader import read_toml
from variantkit.errors import InputError
from variantkit.home import store
from variantkit.home.home import Home
from variantkit.manage.offers import offers_of
from variantkit.model.install.preferences import Preferences
from variantkit.model.install.settings import Settings
from variantkit.oci.layout import Layout
from variantkit.oci.spec import MANIFEST, TAG_ANNOTATION, Descriptor
from variantkit.parts.layers import QUICKEST, pack_part
from variantkit.repo.artifacts import Artifact, read_part
from variantkit.repo.index import Release
from variantkit.reporter import SILENT
from variantkit.select import Selector


def fresh(scratch):
    return Path(tempfile.mkdtemp(dir=scratch))


def _refusing(text, scratch):
    (scratch / "config.toml").write_text(text)

    def read():
        with suppress(InputError):
            read_toml(scratch / "config.toml", Settings)

    return read


def blank_lines(count, scratch):
    return _refusing("\n" * count + "bad = 1\n", scratch)


def bad_keys(count, scratch):
    return _refusing("".join(f"key{number} = 1\n" for number in range(count)), scratch)


def tags(count, scratch):
    small_releases.put_release(Layout(scratch / "layout"))
    index = json.loads((scratch / "layout/index.json").read_text())
    entry = index["manifests"][0]
    index["manifests"] += [entry | {"annotations": {TAG_ANNOTATION: f"part-{number:032x}"}} for number in range(count)]
    (scratch / "layout/index.json").write_text(json.dumps(index))
    return lambda: offers_of(Project.load(), f"oci:{scratch / 'layout'}", SILENT)


def parts(count, _scratch):
    names = ["core", *(f"level{number}" for number in range(count - 1))]
    artifacts = [Artifact(small_releases.part_named(name), Descriptor.of(name.encode(), MANIFEST)) for name in names]
    index, variants = Release.assemble(small_releases.engine_of(), artifacts).content, Project.load().variants
    return lambda: Selector("whisper", hosts.host(), Release.decode(index).parts, variants, Preferences()).select()


def files(count, scratch):
    (scratch / "file").touch()
    listed = {f"lib/{number}": scratch / "file" for number in range(count)}

    def pack_and_unpack():
        layout = Layout(fresh(scratch))
        artifact = pack_part(small_releases.part_named("core"), listed, {}, layout, QUICKEST)
        store.fetch(Home(fresh(scratch)), layout, [read_part(layout, artifact)], SILENT)

    return pack_and_unpack


def tar_members(count, scratch):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for number in range(count):
            archive.addfile(tarfile.TarInfo(f"{number % 100}/{number}"))
    return lambda: extract(tar_entries(io.BytesIO(buffer.getvalue())), fresh(scratch))


def wheel_megabytes(count, scratch):
    with zipfile.ZipFile(scratch / "a.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(count):
            archive.writestr(str(number), bytes(range(250)) * 4000)
    return lambda: extract(zip_entries(scratch / "a.whl"), fresh(scratch))


CASES = (
    ("refusing a file of {:,} blank lines", blank_lines, 1_000_000),
    ("refusing a file of {:,} bad keys", bad_keys, 70_000),
    ("listing {:,} tags", tags, 1_000_000 - 10),
    ("reading and selecting among {:,} parts", parts, 4096),
    ("packing and unpacking {:,} files", files, 100_000),
    ("unpacking {:,} tar entries", tar_members, 100_000),
    ("unpacking a wheel of {:,} MB", wheel_megabytes, 1000),
)


def _seconds(prepare, count):
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        work, samples = prepare(count, Path(scratch)), []
        while len(samples) < 3 and sum(samples) < 20:
            started = time.process_time()
            work()
            samples.append(time.process_time() - started)
    return samples


def limits():
    return [
        row(
            what.format(count),
            "CPU s",
            _seconds(prepare, count),
            "a tenth of that",
            _seconds(prepare, count // 10),
            "<=20",
        )
        for what, prepare, count in CASES
    ]
