import pytest
from support.tools import vk


@pytest.fixture(scope="package")
def whisper(whisper_parts, tmp_path_factory):
    home = tmp_path_factory.mktemp("whisper-home")
    vk("install", "whisper", "--from", f"oci:{whisper_parts}", "--gpu", "none", env={"VARIANTKIT_HOME": home})
    return home / "engines/whisper/current"
