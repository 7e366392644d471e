"""llama's recipe, fitted to a small tree that suits it and to changes of that tree."""

import pytest

from variantkit.config.project import Project
from variantkit.errors import BuildError
from variantkit.model.recipe.recipe import RecipeChanges, Source
from variantkit.model.release.engine import Engine
from variantkit.model.release.versions import is_prerelease
from variantkit.sources.fitting import fit, own_version
from variantkit.sources.source_tree import SourceTree

PROJECT = Project.load()
LLAMA = PROJECT.recipe("llama")
FORK = Source(git="somewhere", commit="1a2b3c4" + "0" * 33)
VIDEO = "tools/mtmd/mtmd-helper-video-ffmpeg.cpp"


class Tree:
    def __init__(self, root):
        self.root = root
        tables = (LLAMA.options, *LLAMA.part_options.values(), PROJECT.variants.options, PROJECT.variants.cpu_switches)
        options = [*(name for table in tables for name in table), LLAMA.tls_option, "MTMD_VIDEO"]
        targets = [*map(LLAMA.target_of, LLAMA.programs), *LLAMA.library.targets]
        self.add("CMakeLists.txt", "project(engine VERSION 2.5)")
        self.add("CMakeLists.txt", *(f'option({name} "" ON)' for name in options))
        self.add("CMakeLists.txt", *(f"set(TARGET {name})" for name in targets))
        headers = (pattern.replace("*", "llama") for pattern in LLAMA.library.headers)
        for path in (*LLAMA.licenses, *headers, *LLAMA.page.licenses, f"{LLAMA.page.directory}/package-lock.json"):
            self.add(path)
        for each in LLAMA.threads.defaults:
            self.add(each.file, "", f"int {each.function}() {{", *each.fields)
        for hook in LLAMA.server.hooks:
            self.add(hook.file, hook.before, hook.concerns)

    def add(self, path, *lines):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a") as stream:
            stream.writelines(f"{line}\n" for line in lines)

    def change(self, path, old, new=""):
        file = self.root / path
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def fit(self, patches=LLAMA.patches, **options):
        changes = RecipeChanges(source=FORK, options=options)
        recipe = PROJECT.changing("llama", changes).recipe("llama")
        return fit(recipe, SourceTree(self.root), changes, PROJECT.variants, patches)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path / "tree")


def test_a_source_that_suits_keeps_all_but_the_version(tree):
    recipe, lines = tree.fit()
    assert (recipe.version, lines) == ("2.5.g1a2b3c4", [])
    assert recipe.model_dump(exclude={"version", "source"}) == LLAMA.model_dump(exclude={"version", "source"})


@pytest.mark.parametrize(
    ("source", "declared", "version"),
    [
        (FORK, None, "0.g1a2b3c4"),
        (Source(path="."), "1.9.1", "1.9.1.local"),
        (Source(url="somewhere", sha256="ab" * 32), "1.9.1", "1.9.1.sabababa"),
    ],
)
def test_a_fork_does_not_take_the_name_of_a_release(source, declared, version):
    assert own_version(source, declared) == version
    assert Engine.of(LLAMA.model_copy(update={"version": version})).release == f"{version}-1"
    assert not is_prerelease(version)


@pytest.mark.parametrize(
    ("file", "text", "named", "is_gone"),
    [
        ("CMakeLists.txt", "llama-app", "without llama:", lambda it: "llama" not in it.programs),
        ("CMakeLists.txt", "LLAMA_BUILD_UI", "LLAMA_BUILD_UI", lambda it: "LLAMA_BUILD_UI" not in it.options),
        ("CMakeLists.txt", "GGML_LLAMAFILE", "LLAMAFILE", lambda it: "GGML_LLAMAFILE" not in it.part_options["cpu"]),
        ("CMakeLists.txt", "LLAMA_OPENSSL", "HTTPS", lambda it: it.tls_option is None),
        ("CMakeLists.txt", "TARGET mtmd", "libmtmd", lambda it: it.library.targets == ("llama",)),
        ("common/common.cpp", "get_num_math", "get_num_math", lambda it: len(it.threads.defaults) == 2),
        ("tools/mtmd/mtmd.cpp", "n_threads", "mtmd_context", lambda it: len(it.threads.defaults) == 2),
        ("tools/server/server-http.cpp", "path_prefix", "convenience", lambda it: len(it.server.hooks) == 4),
    ],
)
def test_a_convenience_that_does_not_suit_is_left_out_in_one_line(tree, file, text, named, is_gone):
    tree.change(file, text)
    recipe, [line] = tree.fit()
    assert line.startswith("llama 2.5.g1a2b3c4 is built without ")
    assert named in line
    assert is_gone(recipe)


def test_a_licence_file_may_be_missing_but_not_all_of_them(tree):
    (tree.root / LLAMA.licenses[1]).unlink()
    recipe, [line] = tree.fit()
    assert (LLAMA.licenses[1] in line, LLAMA.licenses[1] in recipe.licenses) == (True, False)
    for path in recipe.licenses:
        (tree.root / path).unlink()
    with pytest.raises(BuildError, match="no licence file LICENSE"):
        tree.fit()


def test_a_test_of_models_goes_with_its_program(tree):
    tree.change("CMakeLists.txt", "llama-perplexity")
    inference = tree.fit()[0].inference
    assert (inference.program, inference.answer) == ("llama-completion", None)
    tree.change("CMakeLists.txt", "llama-completion")
    recipe, lines = tree.fit()
    assert (recipe.inference, "--model" in lines[-1]) == (None, True)


def test_the_page_goes_with_its_patch(tree):
    recipe, [line] = tree.fit(patches=())
    assert (recipe.page, recipe.patches, "llama-page.patch does not apply" in line) == (None, (), True)


def test_an_option_for_other_revisions_is_set_only_where_it_is_declared(tree):
    tree.add("CMakeLists.txt", "llama_option_depr(WARNING LLAMA_CURL)", "# option(LLAMA_CURL)")
    assert "LLAMA_CURL" not in tree.fit()[0].options
    tree.add("cmake/old.cmake", 'option(LLAMA_CURL "" ON)')
    assert tree.fit()[0].options["LLAMA_CURL"] is False


def test_a_misspelt_definition_stays_for_the_build_to_refuse(tree):
    assert tree.fit(LLAMA_BILD_UI=True)[0].options["LLAMA_BILD_UI"] is True


def test_a_feature_that_cannot_be_guarded_is_switched_off(tree):
    tree.change(VIDEO, 'cmd.push_back("-i");')
    recipe, [line] = tree.fit()
    assert (recipe.options["MTMD_VIDEO"], "without MTMD_VIDEO" in line) == (False, True)
    assert tree.fit(MTMD_VIDEO=False)[1] == []
    with pytest.raises(BuildError, match="cannot be made safe") as error:
        tree.fit(MTMD_VIDEO=True)
    assert "Leave -D MTMD_VIDEO out" in error.value.hint


def test_a_guard_is_dropped_only_if_its_feature_is_nowhere(tree):
    tree.change("CMakeLists.txt", "MTMD_VIDEO", "RENAMED")
    (tree.root / VIDEO).rename(tree.root / "moved.cpp")
    with pytest.raises(BuildError, match="cannot be made safe"):
        tree.fit()
    (tree.root / "moved.cpp").unlink()
    recipe, lines = tree.fit()
    assert (len(recipe.server.hooks), lines) == (2, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [("GGML_BACKEND_DL", "lacks GGML_BACKEND_DL"), ("GGML_SSE42", "lacks GGML_SSE42"), ("llama-server", "no program")],
)
def test_a_source_that_cannot_keep_the_promise_is_refused(tree, text, message):
    tree.change("CMakeLists.txt", text)
    with pytest.raises(BuildError, match=message) as error:
        tree.fit()
    assert "revision" in error.value.hint


def test_a_convenience_whose_place_is_older_than_its_feature_is_left_out(tree):
    hook = LLAMA.server.hooks[0]
    tree.change(hook.file, hook.concerns)
    recipe, lines = tree.fit()
    assert (recipe.server.hooks, lines) == (LLAMA.server.hooks[1:], [])
