import pytest

from variantkit.doctor.checks import anonymous


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"cannot open C:\Users\Zoë Smith\m.gguf", r"cannot open C:\Users\USER\m.gguf"),
        (r'"path": "d:\\users\\ana\\m.gguf"', r'"path": "d:\\users\\USER\\m.gguf"'),
        ("in C:/Users/Ana Li/m.gguf", "in C:/Users/USER/m.gguf"),
        (r"cwd C:\Users\ana is odd", r"cwd C:\Users\USER is odd"),
        ("in /home/ana/m.gguf", "in /home/USER/m.gguf"),
        (r"C:\Windows\System32\msvcp140.dll", r"C:\Windows\System32\msvcp140.dll"),
    ],
)
def test_a_user_name_is_hidden(text, expected):
    assert anonymous(text) == expected
