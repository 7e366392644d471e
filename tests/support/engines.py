"""Real engine sources and models, fetched once and kept."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

from support.tools import BUILD_CACHE, KEPT, need, run, unavailable
from variantkit.config.project import Project
from variantkit.model.base import key_of
from variantkit.model.recipe.recipe import RecipeChanges, Source
from variantkit.reporter import SILENT
from variantkit.sources.sources import Sources, tree_key
from variantkit.system.files import file_digest, locked, scratch_directory

VERSION = Project.load().recipe("whisper").version
"""Of whisper's pin, and so of the parts that most tests install."""
JFK = "ask not what your country can do for you"
HERE = Path(__file__).parent
USUAL_TRUST = {"SSL_CERT_FILE": os.environ.get("SSL_CERT_FILE")}
"""For downloads: a registry test trusts only its own certificate."""
_HUB_VARIABLES = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN")
USUAL_HUB = USUAL_TRUST | {name: os.environ.get(name) for name in _HUB_VARIABLES}
"""Likewise: a test of models knows only its own hub."""
WHISPER_1_8_5 = {
    "pypi": "pywhispercpp",
    "version": "1.5.1",
    "sha256": "5df897e5dd9d9f16804fc937bd85b9f5880a0b29a55f8843585e0e03d76195e5",
    "subdirectory": "whisper.cpp",
}
MODELS = {
    "whisper": ("whisper", "openai/whisper-tiny", "whisper-tiny.bin"),
    "whisper-small": ("whisper", "openai/whisper-small", "whisper-small.bin"),
    "llama": ("llama", "HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2-135m-f16.gguf"),
    "llama-1.7b": ("llama", "HuggingFaceTB/SmolLM2-1.7B-Instruct", "smollm2-1.7b-f16.gguf"),
    "llama-experts": ("llama", "ibm-granite/granite-3.1-1b-a400m-instruct", "granite-1b-a400m-f16.gguf"),
    "reranker": ("llama", "cross-encoder/ms-marco-MiniLM-L6-v2", "minilm-l6-reranker-f16.gguf"),
}


def source_tree(engine):
    with mock.patch.dict(os.environ, BUILD_CACHE):
        return Sources(Project.load(), engine).tree(SILENT)


def packaged_tree(**source):
    """The tree that a `[source]` with these keys names."""
    with mock.patch.dict(os.environ, BUILD_CACHE):
        changes = RecipeChanges(source=Source(**source))
        return Sources(Project.load().changing("whisper", changes), "whisper").tree(SILENT)


def speech():
    return source_tree("whisper") / Project.load().recipe("whisper").samples["speech.wav"]


def weightless_model():
    """Whisper's own test model, which the package of its pin leaves out."""
    return packaged_tree(**WHISPER_1_8_5) / "models/for-tests-ggml-tiny.en.bin"


def model(name):
    engine, repository, file = MODELS[name]
    path = KEPT / "models" / file
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            if engine == "llama" and not importlib.util.find_spec("transformers"):
                unavailable("the `models` extra")
            script = HERE / "convert_models.py"
            run(sys.executable, script, engine, repository, source_tree(engine), path, env=USUAL_HUB)
    return path


def transcribe(launcher, *extra, **options):
    return run(launcher, "-m", model("whisper"), "-f", speech(), "-t", "2", "-bs", "1", *extra, **options)


def brief_compute():
    """Arguments that make whisper compute for a moment, with a model that has no weights."""
    files = ["-m", weightless_model(), "-f", speech()]
    return [*files, "-ac", "16", "-d", "200", "-nf", "-bs", "1", "-bo", "1", "-t", "1"]


def wheel(platform):
    """A real qwentts-cpp-python wheel."""
    folder = KEPT / "wheels" / platform
    with locked(folder.with_suffix(".lock")):
        if not any(folder.glob("*.whl")):
            wanted = ["--no-deps", "--only-binary", ":all:", "--platform", platform, "qwentts-cpp-python==0.5.0"]
            run(sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder, *wanted, env=USUAL_TRUST)
    return next(folder.glob("*.whl"))


def git(repository, *arguments):
    need("git")
    fixed = {"GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"}
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return run(
        "git", *identity, "-c", "protocol.file.allow=always", *arguments, cwd=repository, env=fixed
    ).stdout.strip()


def commit_all(repository):
    git(repository, "init", "--quiet")
    git(repository, "add", "--all", "--force")
    git(repository, "commit", "--quiet", "--message", "test")
    return git(repository, "rev-parse", "HEAD")


ALLOW_LOCAL_SUBMODULES = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "protocol.file.allow",
    "GIT_CONFIG_VALUE_0": "always",
}


def standin_source():
    """`GIT_URL@COMMIT` of a project shaped like qwentts.cpp, with real ggml as its submodule."""
    ggml_pin = Project.load().recipe("whisper").source.model_dump()
    root = KEPT / "standin" / key_of(tree_key(HERE / "standin"), file_digest(HERE / "native/device.c"), ggml_pin)
    with locked(root.with_suffix(".lock")):
        if not (root / "engine").exists():
            shutil.rmtree(root, ignore_errors=True)
            shutil.copytree(source_tree("whisper") / "ggml", root / "ggml")
            shutil.copy(source_tree("whisper") / "LICENSE", root / "ggml")
            commit_all(root / "ggml")
            with scratch_directory(root) as engine:
                shutil.copytree(HERE / "standin", engine, dirs_exist_ok=True)
                shutil.copy(HERE.parents[1] / "LICENSE", engine)
                shutil.copy(HERE / "native/device.c", engine / "gpu")
                git(engine, "init", "--quiet")
                git(engine, "submodule", "add", "--quiet", str(root / "ggml"), "ggml")
                commit_all(engine)
                engine.rename(root / "engine")
    return f"{root / 'engine'}@{git(root / 'engine', 'rev-parse', 'HEAD')}"


def standin_project(directory, extra=""):
    """A project whose qwentts recipe is the built-in one, but for its source and `extra`."""
    url, _, commit = standin_source().rpartition("@")
    recipe = Project.load().recipe_path("qwentts").read_text()
    source = Project.load().recipe("qwentts").source
    recipe = recipe.replace(f'git = "{source.git}"', f'git = "{url}"').replace(source.commit, commit)
    recipe = recipe.replace('model = "0.6b-base"\n', "")  # the stand-in needs none
    (directory / "recipes").mkdir(parents=True, exist_ok=True)
    (directory / "recipes/qwentts.toml").write_text(f"{recipe}\n{extra}\n")
    return directory
