"""The gRPC service: who may call, which function answers, and how a failure is told."""

import hmac
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from . import speech, text
from .call import Call
from .engine import Engine
from .messages import SERVICE, BridgeError, Fields, Request
from .process import say

# A client drops a status of over 8 KiB, in which a byte can take three.
_MOST_MESSAGE_BYTES = 2400
# By the key of the recipe's table that serves them.
_CALLS: dict[str, dict[str, Callable[[Call, Request], Any]]] = {
    "routes": {
        "Predict": text.predict,
        "PredictStream": text.predict_stream,
        "Embedding": text.embed,
        "TokenizeString": text.tokenize,
        "Rerank": text.rerank,
        "ModelMetadata": text.describe,
    },
    "transcription": {
        "AudioTranscription": speech.transcribe,
        "AudioTranscriptionStream": speech.transcribe_stream,
        "VAD": speech.find_speech,
    },
    "speech": {"TTS": speech.speak, "TTSStream": speech.speak_stream},
}

Answer = Callable[[Request, grpc.ServicerContext], Any]


def _error_message(error: Exception) -> str:
    if isinstance(error, BridgeError):
        return str(error).encode(errors="replace")[:_MOST_MESSAGE_BYTES].decode(errors="ignore")
    say("".join(traceback.format_exception(error)))
    return _error_message(BridgeError(f"variantkit's bridge failed: {type(error).__name__}: {error}"))


@contextmanager
def _reporting_errors(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - whatever it is, LocalAI should show it
        context.abort(error.code if isinstance(error, BridgeError) else BridgeError.code, _error_message(error))


def _handler(name: str, answer: Answer) -> "grpc.RpcMethodHandler[Any, Any]":
    method = SERVICE.methods_by_name[name]
    read, reply = GetMessageClass(method.input_type).FromString, GetMessageClass(method.output_type)

    def whole(request: Request, context: grpc.ServicerContext) -> bytes:
        with _reporting_errors(context):
            return reply(**answer(request, context)).SerializeToString()

    def streamed(request: Request, context: grpc.ServicerContext) -> Iterator[bytes]:
        with _reporting_errors(context):
            for fields in answer(request, context):
                yield reply(**fields).SerializeToString()

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(streamed, read)
    return grpc.unary_unary_rpc_method_handler(whole, read)


def _refusal(code: grpc.StatusCode, message: str) -> "grpc.RpcMethodHandler[Any, Any]":
    """It suits a method of any shape, and reads nothing of the request."""
    return grpc.stream_stream_rpc_method_handler(lambda _, context: context.abort(code, message))


class Service(grpc.GenericRpcHandler):
    def __init__(self, engine: Engine, token: bytes) -> None:
        self._engine, self._token = engine, token
        answers: dict[str, Answer] = {"Health": self._health, "LoadModel": self._load, "Free": self._free}
        for key, calls in _CALLS.items():
            if getattr(engine.table, key):
                answers |= {name: partial(self._with_model, function) for name, function in calls.items()}
        self._handlers = {f"/{SERVICE.full_name}/{name}": _handler(name, answer) for name, answer in answers.items()}

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        if not self._is_allowed(handler_call_details):
            return _refusal(grpc.StatusCode.UNAUTHENTICATED, "invalid token")
        method = handler_call_details.method
        unknown = f"variantkit's {self._engine.table.engine} backend does not serve {method[:100]}."
        return self._handlers.get(method) or _refusal(grpc.StatusCode.UNIMPLEMENTED, unknown)

    def _is_allowed(self, details: grpc.HandlerCallDetails) -> bool:
        given = dict(details.invocation_metadata).get("authorization", "")
        offered = given if isinstance(given, bytes) else given.encode(errors="replace")
        return not self._token or hmac.compare_digest(offered, b"Bearer " + self._token)

    def _health(self, _request: Request, _context: grpc.ServicerContext) -> Fields:
        """Reports the bridge's health. If the engine has died, the next call says so or starts it again."""
        return {"message": b"OK"}

    def _load(self, request: Request, context: grpc.ServicerContext) -> Fields:
        try:
            self._engine.load(request, context)
        except (BridgeError, OSError) as error:
            return {"success": False, "message": _error_message(error)}
        return {"success": True, "message": "Loaded"}

    def _free(self, _request: Request, _context: grpc.ServicerContext) -> Fields:
        self._engine.unload()
        return {"success": True}

    def _with_model(
        self, function: Callable[[Call, Request], object], request: Request, context: grpc.ServicerContext
    ) -> object:
        return function(self._engine.call(request, context), request)
