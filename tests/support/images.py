"""Container images made by hand, as other tools would write them."""

import gzip
import io
import json
import os
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import zstandard

from support.tools import need, run
from variantkit.model.base import digest_of
from variantkit.oci.spec import INDEX, MANIFEST, Descriptor

LOADER = "ld-linux-x86-64.so.2"
OCI = {
    "manifest": MANIFEST,
    "index": INDEX,
    "config": "application/vnd.oci.image.config.v1+json",
    "plain": "application/vnd.oci.image.layer.v1.tar",
    "gzip": "application/vnd.oci.image.layer.v1.tar+gzip",
    "zstd": "application/vnd.oci.image.layer.v1.tar+zstd",
}
DOCKER = {
    "manifest": "application/vnd.docker.distribution.manifest.v2+json",
    "index": "application/vnd.docker.distribution.manifest.list.v2+json",
    "config": "application/vnd.docker.container.image.v1+json",
    "gzip": "application/vnd.docker.image.rootfs.diff.tar.gzip",
}
COMPRESS = {"plain": bytes, "gzip": lambda tar: gzip.compress(tar, 1, mtime=0), "zstd": zstandard.compress}


@dataclass(frozen=True)
class Link:
    target: str
    kind: bytes = tarfile.SYMTYPE


def tar_of(files):
    """Each value is an executable file's bytes, a Link, or None for a directory."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, value in files.items():
            member = tarfile.TarInfo(name)
            member.mode = 0o755
            if isinstance(value, Link):
                member.type, member.linkname = value.kind, value.target
            elif value is None:
                member.type = tarfile.DIRTYPE
            else:
                member.size = len(value)
            archive.addfile(member, io.BytesIO(value) if member.isreg() else None)
    return stream.getvalue()


def put_image(repository, tag, *layers, compression="gzip", types=OCI, **config):
    """Each layer is a tar, or what `tar_of` takes."""
    tars = [layer if isinstance(layer, bytes) else tar_of(layer) for layer in layers]
    blobs = [repository.write_small_blob(COMPRESS[compression](tar), types[compression], 1 << 30) for tar in tars]
    rootfs = {"type": "layers", "diff_ids": list(map(digest_of, tars))}
    fields = {"os": "linux", "architecture": "amd64", "rootfs": rootfs} | config
    manifest = {
        "config": repository.write_small_blob(json.dumps(fields).encode(), types["config"]).to_json(),
        "layers": [blob.to_json() for blob in blobs],
    }
    return _put(repository, tag, manifest, types["manifest"])


def put_index(repository, tag, by_platform, types=OCI):
    """A platform is `OS/ARCH[/VARIANT]`, or empty for an entry that states none."""
    entries = []
    for platform, manifest in by_platform.items():
        stated = dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
        entries.append(manifest.to_json() | ({"platform": stated} if platform else {}))
    return _put(repository, tag, {"manifests": entries}, types["index"])


def _put(repository, tag, fields, media_type):
    content = json.dumps({"schemaVersion": 2, "mediaType": media_type} | fields).encode()
    repository.write_manifest(content, media_type, tag)
    return Descriptor.of(content, media_type)


def documents(repository, tag):
    """An image's manifest and config."""
    manifest = json.loads(repository.manifest(tag))
    return manifest, json.loads(repository.small_blob(Descriptor.model_validate(manifest["config"])))


def members(repository, layer):
    content = b"".join(repository.stream_blob(Descriptor.model_validate(layer)))
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:gz") as archive:
        return {member.name: member for member in archive}


def system_files(*names):
    """Those of this machine, as a merged-/usr distribution lays them out."""
    files = {"bin": Link("usr/bin"), "lib": Link("usr/lib"), "lib64": Link("usr/lib64")}
    for name in names:
        found = Path(run("cc", f"-print-file-name={name}").stdout.strip())
        files[f"usr/lib/x86_64-linux-gnu/{name}"] = found.read_bytes()
    return files


def runnable_base():
    """Busybox, glibc and the C++ runtime."""
    need("busybox")
    stubs = ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libresolv.so.2")
    return system_files(*stubs, LOADER, "libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1") | {
        f"usr/lib64/{LOADER}": Link(f"/lib/x86_64-linux-gnu/{LOADER}"),
        "usr/bin/busybox": Path(shutil.which("busybox")).read_bytes(),
        "usr/bin/sh": Link("busybox"),
        **dict.fromkeys(("proc", "dev", "sys", "mnt")),
    }


def unpacked(layout, tag, bundle):
    need("umoci")
    run("umoci", "unpack", *["--rootless"] * bool(os.getuid()), "--image", f"{layout}:{tag}", bundle)
    return bundle
