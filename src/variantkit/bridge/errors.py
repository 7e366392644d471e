"""Failures, each with the status under which LocalAI gets its words."""

from grpc import StatusCode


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
