"""What a build tells the author of a recipe, and what an install does without its TLS library."""

import pytest
from support import engines
from support.tools import vk, vk_json

pytestmark = pytest.mark.long


def project_with(directory, cmake="", head=""):
    """The stand-in, with more CMake and more keys. Its source is unchanged, so ggml is not compiled again."""
    (directory / "more.cmake").write_text(cmake)
    engines.standin_project(directory, f'[part_options.core]\nCMAKE_PROJECT_standin_INCLUDE = "{directory}/more.cmake"')
    recipe = directory / "recipes/qwentts.toml"
    recipe.write_text(f"{head}\n{recipe.read_text()}")
    return recipe


def failure(standin, directory):
    arguments = ["--project", directory, "--parts", "core", "--out", directory / "out"]
    return vk("build", "qwentts", *arguments, env=standin[1], status=1).stderr


def test_an_unknown_program_is_named_with_the_valid_targets(standin, tmp_path):
    recipe = project_with(tmp_path)
    recipe.write_text(recipe.read_text().replace('"tts-server"', '"tts-sever", "ggml"'))

    message = failure(standin, tmp_path)

    assert "no program 'tts-sever'. Did you mean 'tts-server'?" in message
    assert "no program 'ggml'.\n" in message
    assert "executable targets are: qwen-codec, qwen-tts, tts-server." in message


def test_a_static_ggml_is_explained_with_the_engines_own_options(standin, tmp_path):
    cmake = """
        option(OWN_SHARED_LIBS "build shared libraries" OFF)
        option(OWN_SHARED_TENSORS "build ggml as a library of its own" OFF)
        option(OWN_STATIC_PROGRAMS "" ON)
        option(OWN_STATIC_RUNTIME "already off" OFF)
        set(BUILD_SHARED_LIBS OFF)
    """
    project_with(tmp_path, cmake)

    message = failure(standin, tmp_path)

    assert "qwentts does not build ggml as a shared library" in message
    assert [line.strip() for line in message.splitlines() if " = " in line] == [
        "OWN_SHARED_TENSORS = true  # build ggml as a library of its own",
        "OWN_SHARED_LIBS = true  # build shared libraries",
        "OWN_STATIC_PROGRAMS = false",
    ]


def linking(directory, **sources):
    """CMake that links a shared library of these into a program."""
    for name, body in sources.items():
        (directory / f"{name}.c").write_text(body)
    files = " ".join(f"{directory}/{name}.c" for name in sources)
    return f"""
        add_library(more SHARED {files})
        target_link_libraries(more PRIVATE ggml)
        cmake_language(DEFER CALL target_link_libraries qwen-tts PRIVATE -Wl,--no-as-needed more)
    """


def test_direct_calls_into_a_backend_are_named_with_their_files_and_replacements(standin, tmp_path):
    sources = {
        "start": '#include "ggml-cpu.h"\nvoid *start(void) { return ggml_backend_cpu_init(); }',
        "info": '#include "ggml-cpu.h"\nint info(void) { return ggml_cpu_has_avx() + ggml_cpu_has_neon(); }',
        "innocent": "static int ggml_backend_cpu_init(void) { return 1; } void *own = ggml_backend_cpu_init;",
    }
    project_with(tmp_path, linking(tmp_path, **sources))

    message = failure(standin, tmp_path)

    assert "calls into a ggml backend directly" in message
    lines = [line.strip() for line in message.splitlines() if line.startswith("  ")]
    assert [line.rpartition("/")[2] for line in lines] == [
        "ggml_backend_cpu_init",
        "start.c",
        "use ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL)",
        "ggml_cpu_has_avx, ggml_cpu_has_neon",
        "info.c",
        'use ggml_backend_reg_get_proc_address(reg, "ggml_backend_get_features")',
    ]


def test_another_undefined_symbol_is_not_blamed_on_a_backend(standin, tmp_path):
    project_with(tmp_path, linking(tmp_path, typo="int ggml_nit(void); int typo(void) { return ggml_nit(); }"))
    message = failure(standin, tmp_path)
    assert "ggml_nit" in message
    assert "backend directly" not in message


def test_without_its_tls_library_an_install_warns_and_a_build_fails(standin, tmp_path):
    cmake = 'option(OWN_TLS "" ON)\nif(OWN_TLS)\n  message(FATAL_ERROR "it was left on")\nendif()'
    project_with(tmp_path, cmake, 'tls_option = "OWN_TLS"')
    (tmp_path / "variants.toml").write_text(f'[tls.packages."linux/x86_64"]\nsha256 = "{"0" * 64}"\n')
    env = standin[1] | {"VARIANTKIT_CONDA_CHANNEL": (tmp_path / "no-channel").as_uri()}
    install = ["install", "qwentts", "--project", tmp_path, "--cpu", "x64", "--gpu", "none"]

    unreachable = vk(*install, env=env).stderr
    offline = vk(*install, "--offline", env=env).stderr

    assert "qwentts will lack HTTPS. The TLS library could not be fetched." in unreachable
    assert "qwentts will lack HTTPS. The TLS library is not in the cache" in offline
    assert vk_json("verify", "qwentts")["tests"]
    assert "TLS library could not be fetched" in failure((None, env), tmp_path)


def test_a_hook_that_no_longer_fits_the_source_fails_the_build(standin, tmp_path):
    recipe = project_with(tmp_path)
    hook = '[[server.hooks]]\nfile = "src/qwen.cpp"\nbefore = "gone();"\nstatement = ";"\n'
    recipe.write_text(recipe.read_text() + hook)

    assert "src/qwen.cpp must hold `gone();` exactly once" in " ".join(failure(standin, tmp_path).split())


def test_a_server_that_the_check_of_origins_did_not_reach_fails_the_build(standin, tmp_path):
    (tmp_path / "own.c").write_text("int listen(int, int); int serve(void) { return listen(3, 1); }")
    project_with(tmp_path, f'cmake_language(DEFER CALL target_sources tts-server PRIVATE "{tmp_path}/own.c")')

    assert "lib/tts-server can listen for requests, and would not refuse" in failure(standin, tmp_path)
