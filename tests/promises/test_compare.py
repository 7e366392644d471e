"""The comparisons fail for what breaks a caller, and pass for additions."""

import json
import shutil

import pytest
from promises.compare import lost_keys, lost_surface, lost_values
from promises.releases import SCRIPTS, TREE

DOCUMENT = {"gpu": None, "parts": [{"name": "core", "bytes": 1}]}


@pytest.mark.parametrize(
    ("changed", "lost"),
    [
        ({"parts": DOCUMENT["parts"]}, ".gpu exists"),
        (DOCUMENT | {"parts": []}, ".parts[].name exists"),
        (DOCUMENT | {"parts": [{"name": None, "bytes": 1}]}, ".parts[].name is text"),
        (DOCUMENT | {"parts": [{"name": "core", "bytes": True}]}, ".parts[].bytes is an integer"),
    ],
)
def test_a_lost_key_or_type_is_found(changed, lost):
    assert lost in lost_keys(DOCUMENT, changed)


def test_a_changed_value_or_a_longer_list_is_found():
    assert lost_values(DOCUMENT, DOCUMENT | {"gpu": "cuda"}) == [".gpu = null"]
    assert lost_values(DOCUMENT, DOCUMENT | {"parts": DOCUMENT["parts"] * 2}) == [".parts has 1 items"]


def test_added_keys_are_no_loss():
    grown = {"gpu": None, "parts": [{"name": "core", "bytes": 1, "new": 2}], "new": {}}
    assert lost_keys(DOCUMENT, grown) == lost_values(DOCUMENT, grown) == []


@pytest.fixture
def describe_edited(old, tmp_path):
    """Describes a copy of the first release's source, after replacing text in its files."""
    source = shutil.copytree(TREE / "src", tmp_path / "src")

    def describe(script, *arguments, edits=()):
        for file, before, after in edits:
            path = source / "variantkit" / file
            assert before in path.read_text()
            path.write_text(path.read_text().replace(before, after))
        first_on_path = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_path(sys.argv.pop(1))"
        return json.loads(old.run("-B", "-c", first_on_path, source, SCRIPTS / script, *arguments).stdout)

    return describe


def test_edits_to_the_command_line_are_found(describe_edited):
    before = describe_edited("describe_commands.py")
    edits = [
        ("cli/main.py", ", releasing.bump)", ")"),
        ("cli/keeping.py", '"--repair"', '"--mend"'),
        (
            "cli/keeping.py",
            "def remove(engine: options.Engine,",
            "def remove(engine: options.Engine, out: options.Out,",
        ),
        ("cli/keeping.py", "def gc(", "def gc(\n    addition: bool = False,"),
    ]

    lost = lost_surface(before, describe_edited("describe_commands.py", edits=edits))

    assert "variantkit bump" in lost
    assert [each for each in lost if not each.startswith("variantkit bump")] == [
        "variantkit verify --repair takes no value",
        "variantkit remove now requires --out",
    ]


def test_edits_to_the_api_are_found(describe_edited, hosts, tmp_path):
    keywords = {"host": str(hosts / "turing.json")}
    calls, earlier = tmp_path / "calls.json", tmp_path / "earlier.json"
    calls.write_text(json.dumps({"a": {"function": "select", "arguments": ["llama"], "keywords": keywords, "env": {}}}))
    before = describe_edited("describe_api.py", calls)
    earlier.write_text(json.dumps(before))
    edits = [
        ("api.py", "expect: str | None = None", "expect: str | None"),
        ("api.py", "def detect(root: PathName | None = None", "def detect(root: PathName | None = None, addition=0"),
        ("errors.py", "exit_status = 3", "exit_status = 5"),
        ("devices.py", "OUTRANKED = 11", "OUTRANKED = 12"),
        ("model/host.py", "memory_mib:", "memory:"),
    ]

    assert lost_surface(before, describe_edited("describe_api.py", calls, earlier, edits=edits)) == [
        "api.NothingFitsError.exit_status = 3",
        "api.audit has the default expect=None",
        "select().gpus[].devices[].memory_mib",
        "select().rejected[].cause may be OUTRANKED = 11",
        "api.audit now requires expect",
    ]
