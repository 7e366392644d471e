from hypothesis import given
from hypothesis import strategies as st

from variantkit.binaries.library_names import stem, unhashed


@given(
    st.sampled_from(["libggml", "libggml-base", "libggml-cpu-armv8.2_1", "libggml-cpu-sse42", "libllama-common"]),
    st.lists(st.text("0123456789abcdef", min_size=8, max_size=8), max_size=2),
    st.sampled_from([".so", ".so.0.13.1", ".v0.9.0.so", ".b9222.so", ".0.dylib"]),
)
def test_a_library_is_known_whatever_packagers_add(name, hashes, ending):
    packaged = "-".join([name, *hashes]) + ending
    assert (stem(packaged), unhashed(packaged)) == (name, name + ending)
