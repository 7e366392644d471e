"""The models that an install is tested with. Its record remembers them, so that later installs repeat the test."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from variantkit.errors import InputError, recordable
from variantkit.install.resolve import Resolved
from variantkit.weights.models import NO_MODEL, Model, is_file, pull_for_test, with_models


def _lasting_names(resolved: Resolved) -> Iterator[str]:
    """Names that mean the same files from any directory, and in a release that lists other models."""
    for model in resolved.request.models:
        if is_file(model):
            yield recordable(str(Path(model).absolute()))
        else:
            listed = with_models(resolved.source.engine, resolved.request.origin.project).models or ()
            yield from next((each.files for each in listed if each.name.lower() == str(model).lower()), [str(model)])


def remembering_models(resolved: Resolved) -> Resolved:
    """The request's models, if it names any, take the place of the remembered ones."""
    request = resolved.request
    if not request.models:
        return resolved
    forgets = list(request.models) == [NO_MODEL]
    origin = request.origin.model_copy(update={"models": () if forgets else tuple(_lasting_names(resolved))})
    return replace(resolved, request=replace(request, origin=origin, models=() if forgets else request.models))


def _pull(resolved: Resolved, models: Sequence[Model]) -> list[Path]:
    request, engine = resolved.request, resolved.source.engine
    return pull_for_test(engine, request.origin.project, models, resolved.reporter, is_offline=request.is_offline)


def models_to_test(resolved: Resolved) -> list[Path]:
    """The files of the request's models, or else of the remembered ones."""
    request, remembered = resolved.request, resolved.request.origin.models
    if request.models or request.hosts or request.is_export or not remembered:
        return _pull(resolved, request.models)
    try:
        files = _pull(resolved, [Path(name) if Path(name).is_absolute() else name for name in remembered])
    except InputError as error:
        message = f"{request.engine} was installed with --model, and that test cannot be repeated. {error.message}"
        if resolved.installed:
            # `verify` brings in no new code, and must be able to record a new card or driver.
            resolved.reporter.warn(f"{message} Going on without it.")
            return []
        hint = (
            "Nothing was changed. Put the file back, or repeat your `variantkit install` command with another --model. "
            f"With --model {NO_MODEL}, it and later upgrades use no model."
        )
        raise InputError(message, hint) from error
    resolved.reporter.note(f"Testing with {' and '.join(remembered)}, as before.")
    return files
