from variantkit.builder.licenses import license_comments_in, license_comments_of

HEADER = """// Copyright 2024 Someone
//
// Use it as you like.

// How it works.
const char *pattern = "/*", quote = '"';
int copyright; /* the field of a WAV file that holds a copyright */
/*
This is released into the public domain.
*/
"""


def test_whole_comments_that_state_terms_are_kept():
    assert license_comments_in(HEADER) == [
        "// Copyright 2024 Someone\n//\n// Use it as you like.",
        "/*\nThis is released into the public domain.\n*/",
    ]


def test_only_files_with_a_notice_are_named(tmp_path):
    (tmp_path / "library.h").write_text(HEADER)
    (tmp_path / "main.c").write_text("// The program.\n")
    assert license_comments_of(tmp_path.iterdir(), tmp_path).count("====") == 2
    assert license_comments_of(tmp_path.iterdir(), tmp_path).startswith("==== library.h ====\n\n// Copyright 2024")
    assert not license_comments_of([tmp_path / "main.c"], tmp_path)
