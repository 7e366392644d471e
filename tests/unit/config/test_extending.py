"""Small changes to a built-in recipe: `extends`, and -D."""

import json

import jsonschema
import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st
from support.tools import REPOSITORY

from variantkit.config.project import Project
from variantkit.errors import InputError
from variantkit.install.options import InstallOptions
from variantkit.plan import Planner
from variantkit.sources.overrides import defined_options, recipe_changes
from variantkit.sources.sources import Sources

WHISPER = Project.load().recipe("whisper")
SMALL = 'format = 1\nextends = "whisper"\nprograms = ["whisper-stream"]\n[options]\nWHISPER_SDL2 = true\n'


@pytest.fixture
def extended(tmp_path):
    def load(text, name="whisper"):
        (tmp_path / "recipes").mkdir(exist_ok=True)
        (tmp_path / f"recipes/{name}.toml").write_text(text)
        return Project.load(tmp_path)

    return load


def keys_of(project):
    planner = Planner.for_any_machine(Sources(project, "whisper").inputs, project.variants, "linux/x86_64")
    return planner.core().part.key, planner.cpu("x64").part.key


def test_an_extension_adds_an_option_and_a_program(extended):
    recipe = extended(SMALL).recipe("whisper")
    changes = {"programs": (*WHISPER.programs, "whisper-stream"), "options": WHISPER.options | {"WHISPER_SDL2": True}}
    assert recipe.model_dump() == WHISPER.model_copy(update=changes).model_dump()
    jsonschema.validate(tomli.loads(SMALL), json.loads((REPOSITORY / "docs/schemas/recipe.json").read_text("utf-8")))


def test_an_added_program_rebuilds_the_core_alone(extended):
    usual, added = keys_of(Project.load()), keys_of(extended('extends = "whisper"\nprograms = ["more", "whisper-cli"]'))
    assert (usual[0] == added[0], usual[1] == added[1]) == (False, True)


def test_under_another_name_it_is_another_engine(extended):
    project = extended('extends = "whisper.cpp"', "mine")
    assert (project.recipe("mine").name, project.engine_named("whisper.cpp")) == ("mine", "whisper")


def test_a_source_of_another_kind_replaces_the_inherited_one_and_a_new_pin_amends_it(extended):
    replaced = extended(f'extends = "llama"\n[source]\ngit = "somewhere"\ncommit = "{"a" * 40}"', "llama")
    assert replaced.recipe("llama").source.model_dump(exclude_defaults=True) == {"git": "somewhere", "commit": "a" * 40}
    source = (
        extended(f'extends = "llama"\n[source]\nversion = "9"\nsha256 = "{"b" * 64}"', "llama").recipe("llama").source
    )
    assert (source.pypi, source.version, source.upstream_commit) == ("llama-cpp-python", "9", None)


def test_a_patch_is_the_projects_own_or_else_a_built_in_one(extended, tmp_path):
    project = extended('extends = "llama"\npatches = ["own.patch"]', "llama")
    files = [project.recipe_file("llama", name) for name in project.recipe("llama").patches]
    assert files == [Project.load().recipe_file("llama", "llama-page.patch"), tmp_path / "recipes/own.patch"]
    (tmp_path / "recipes/llama-page.patch").touch()
    assert project.recipe_file("llama", "llama-page.patch") == tmp_path / "recipes/llama-page.patch"


def test_an_empty_list_clears_an_inherited_one(extended):
    top = "".join(f"{key} = []\n" for key in ("patches", "optional_patches", "runtimes", "aliases", "compile"))
    tables = "server = { hooks = [] }\nthreads = { defaults = [] }\nlibrary = { guards = [] }"
    recipe = extended(f'extends = "llama"\n{top}{tables}', "llama").recipe("llama")
    assert (recipe.patches, recipe.runtimes, recipe.aliases, recipe.compile) == ((), (), (), ())
    assert (recipe.server.hooks, recipe.threads.defaults, recipe.library.guards) == ((), (), ())
    assert recipe.page is None  # the engine could not serve it without its patch


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "wisper"', "line 1: extends: not a built-in recipe. Did you mean 'whisper'"),
        ('extends = "whisper"\nprogram = ["a"]', "line 2: program: unknown key. Did you mean 'programs'"),
        ('extends = "whisper"\nprograms = "a"', "line 2: programs: should be a list"),
        ('extends = "whisper"\nsource = 1\noptions = 2', "2 faults"),
        ('extends = "whisper"\nprograms = []', "line 2: programs"),
        ('extends = "whisper"\nlicenses = []', "line 2: licenses"),
        ("extends = [1]", "not a built-in recipe"),
    ],
)
def test_a_mistake_is_shown_in_the_users_file(extended, text, message):
    with pytest.raises(InputError, match=message):
        extended(text).recipe("whisper")


def test_a_later_word_on_an_option_outranks_a_parts_own(extended):
    built_in = Project.load()
    defined = built_in.changing("whisper", recipe_changes(built_in, "whisper", None, ["GGML_LLAMAFILE:BOOL=OFF"]))
    for project in (defined, extended('extends = "whisper"\n[options]\nGGML_LLAMAFILE = false')):
        planner = Planner.for_any_machine(Sources(project, "whisper").inputs, project.variants, "linux/x86_64")
        assert planner.cpu("x64").options["GGML_LLAMAFILE"] is False


@pytest.mark.parametrize(
    ("definition", "hint"),
    [
        ("GGML_CUDA=ON", "--gpu cuda"),
        ("GGML_AVX2=ON", "--cpu"),
        ("WHISPER_SDL2", "NAME=VALUE"),
        ("A B=1", "NAME=VALUE"),
    ],
)
def test_a_definition_that_cannot_work_says_what_would(variants, definition, hint):
    with pytest.raises(InputError) as error:
        defined_options([definition], variants)
    assert hint in error.value.hint


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\n")))
def test_a_value_stays_as_it_was_typed(variants, value):
    assert defined_options([f"A={value}"], variants) == {"A": {"ON": True, "OFF": False}.get(value, value)}


def test_a_change_means_a_build_whatever_registry_is_configured(monkeypatch):
    monkeypatch.setenv("VARIANTKIT_REGISTRY", "registry.invalid/org/engines")
    assert InstallOptions("whisper", defines=["A=1"]).request().origin.reference == "source"
    with pytest.raises(InputError, match="has parts already built"):
        InstallOptions("whisper", reference="oci:out", defines=["A=1"]).request()
