from hypothesis import given
from hypothesis import strategies as st

from variantkit.binaries.library_names import is_module_of, stem, unhashed


@given(
    st.sampled_from(["libggml", "libggml-base", "libggml-cpu-armv8.2_1", "libggml-cpu-sse42", "libllama-common"]),
    st.lists(st.text("0123456789abcdef", min_size=8, max_size=8), max_size=2),
    st.sampled_from([".so", ".so.0.13.1", ".v0.9.0.so", ".b9222.so", ".0.dylib"]),
)
def test_a_library_is_known_whatever_packagers_add(name, hashes, ending):
    packaged = "-".join([name, *hashes]) + ending
    assert (stem(packaged), unhashed(packaged)) == (name, name + ending)


@given(
    st.sampled_from(["ggml", "ggml-base", "ggml-cpu-haswell", "ggml-cuda"]),
    st.sampled_from(["", "lib"]),
    st.sampled_from(["", "-" + "0a" * 16, ".cuda.v0.4.0"]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_a_dll_is_known_in_any_case_and_with_any_prefix(name, prefix, addition, case):
    file = case(f"{prefix}{name}{addition}.dll")
    assert stem(file) == f"lib{name}"
    assert is_module_of(file, "libggml-cpu") == ("cpu" in name)


def test_a_program_is_not_taken_for_the_library_of_its_name():
    assert (stem("llama.exe"), stem("llama.dll")) == ("llama", "libllama")
