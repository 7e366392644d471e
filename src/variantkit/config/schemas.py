"""JSON Schemas of the files that people write, generated from the models."""

from typing import Any

from pydantic import BaseModel

from variantkit.model.host import Host
from variantkit.model.install.settings import LockFile, Settings
from variantkit.model.policy.toolchain import ToolchainDefinition
from variantkit.model.policy.variants import Variants
from variantkit.model.recipe.recipe import Recipe

MODELS: dict[str, type[BaseModel]] = {
    "config": Settings,
    "host": Host,
    "lock": LockFile,
    "recipe": Recipe,
    "toolchain": ToolchainDefinition,
    "variants": Variants,
}


def schema(name: str) -> dict[str, Any]:
    generated = MODELS[name].model_json_schema()
    if name == "variants":
        # A project's file is merged over the built-in one, so it may leave out any key.
        for table in (generated, *generated["$defs"].values()):
            table.pop("required", None)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **generated}
