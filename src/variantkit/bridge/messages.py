"""The service and its messages, from protoc's description of backend.proto.

Generated Python would tie the bridge to the release of protobuf that made it.
"""

from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool

Request: TypeAlias = Any
"""A message of backend.proto. Their classes are made at run time."""
Fields: TypeAlias = dict[str, Any]
"""A reply's fields by name, or a JSON object."""

_FILE = descriptor_pb2.FileDescriptorSet.FromString(Path(__file__).with_name("backend.desc").read_bytes()).file[0]
_POOL = descriptor_pool.DescriptorPool()
_POOL.AddSerializedFile(_FILE.SerializeToString())
SERVICE = _POOL.FindServiceByName("backend.Backend")

# proto3 cannot tell zero from unset. LocalAI always fills these, and by zero means it: greedy, off, or CPU only.
_ZERO_IS_MEANT = frozenset({"Seed", "Temperature", "TopK", "MinP", "NGPULayers"})


def stated(request: Request, field: str) -> list[Any]:
    """A field's values: none if it is unset, and any number if it is repeated."""
    value = getattr(request, field)
    if isinstance(value, str | int | float):
        return [value] if value or field in _ZERO_IS_MEANT else []
    return list(value)
