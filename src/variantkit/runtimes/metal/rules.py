"""Metal's library is inside the module, or in a file beside it. Pure."""

from variantkit.runtimes.rules import RuntimeRules

LIBRARY = "library"


class MetalRules(RuntimeRules):
    data_is_code = True

    def data_target(self, path: str) -> str | None:
        return LIBRARY if path.endswith(".metallib") else None

    def data_path(self, path: str) -> str | None:
        return f"lib/{path.rpartition('/')[2]}" if self.data_target(path) else None
