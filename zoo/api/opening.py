"""Opening a model to use it: on which backend, and by which predictor."""

import sys
from typing import TYPE_CHECKING

from zoo import backend as backends
from zoo.api.messages import tell
from zoo.inference.quick import quick_text_model
from zoo.store.lookup import locate
from zoo.store.model_source import ModelSource
from zoo.store.shipped import PREFIX
from zoo.text_model import TextModel

if TYPE_CHECKING:
    from zoo.api.references import AnyRun


def open_on(run: "AnyRun", backend: str | None) -> ModelSource:
    """A backend that is named is started, if the model needs one."""
    if isinstance(run, str) and run.startswith(PREFIX):
        source = locate(run).model()  # it is in no store, and starts sooner without the tracker
    else:
        from zoo.api.references import open_model

        source = open_model(run)
    if backend and source.card.has_network:
        backends.start(backend)
    return source


def answering_model(source: ModelSource, backend: str | None = None) -> TextModel:
    """The quickest. Naming a backend asks for Keras, as for a large model on a GPU."""
    if backend:
        return source.text_model()
    return quick_text_model(source, tell if sys.stderr.isatty() else lambda _: None)
