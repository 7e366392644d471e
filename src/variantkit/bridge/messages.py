"""LocalAI's protocol: the service, its messages, and the status of each kind of failure.

They are read from protoc's description of backend.proto. Generated Python would work with only one protobuf release.
"""

from pathlib import Path
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool
from grpc import StatusCode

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


class BridgeError(Exception):
    code = StatusCode.INTERNAL


class BadRequestError(BridgeError):
    code = StatusCode.INVALID_ARGUMENT


class UnsupportedError(BridgeError):
    code = StatusCode.UNIMPLEMENTED


class NotLoadedError(BridgeError):
    """LocalAI answers this status by loading the model again, so nothing else may use it."""

    code = StatusCode.FAILED_PRECONDITION


class OtherModelError(BridgeError):
    code = StatusCode.NOT_FOUND


class CancelledError(BridgeError):
    code = StatusCode.CANCELLED


class HungUpError(Exception):
    """The engine refused a connection or closed it early. What became of its process says why."""
