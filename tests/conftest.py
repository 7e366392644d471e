import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

OPT_IN = {name: f"--{name.replace('_', '-')}" for name in ("long", "builds", "gpu_compile", "example", "backend_ops")}


def pytest_addoption(parser):
    for marker, option in OPT_IN.items():
        parser.addoption(option, action="store_true", help=f"also run the tests marked {marker}")


def pytest_collection_modifyitems(config, items):
    """A mark other than `long` decides alone. Naming a test's file on the command line counts as --long."""
    named = {Path(argument.partition("::")[0]).resolve() for argument in config.args}
    for item in items:
        marks = [each.name for each in item.iter_markers() if each.name in OPT_IN]
        marker = min(marks, key=lambda name: name == "long", default=None)
        if marker and not config.getoption(OPT_IN[marker]) and not (marker == "long" and item.path in named):
            item.add_marker(pytest.mark.skip(reason=f"opt in with {OPT_IN[marker]}"))
    # Workers take whole files in this order, so the longest must not come last.
    items.sort(key=lambda item: item.path.name != "test_under_wine.py")


@pytest.fixture(scope="session", autouse=True)
def _isolated_from_the_user(tmp_path_factory):
    """No test sees the user's settings, credentials or GPUs, or asks GitHub or a vendor's index."""
    empty = tmp_path_factory.mktemp("isolated")
    (empty / "config.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("VARIANTKIT_") and "_TEST_" not in name]:
            patch.delenv(name)
        for name in ("DOCKER_CONFIG", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"):
            patch.setenv(name, str(empty))
        patch.setenv("REGISTRY_AUTH_FILE", str(empty / "auth.json"))
        patch.setenv("VARIANTKIT_CONFIG", str(empty / "config.toml"))
        patch.setenv("VARIANTKIT_VENDOR_INDEX", (empty / "no-index").as_uri())
        patch.setenv("VARIANTKIT_GITHUB_API", "no-address")
        patch.delenv("GH_TOKEN", raising=False)
        patch.setenv("VK_DRIVER_FILES", str(empty / "no-driver.json"))
        patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("VARIANTKIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("VARIANTKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "home"
