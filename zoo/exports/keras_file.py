"""A .keras file, tokens in and logits out: of stock layers if the family has them."""

from pathlib import Path
from typing import Any, cast

import keras

from zoo.backend import Tensor
from zoo.families.base.settings import NeuralSettings
from zoo.layers.stock import call_with
from zoo.settings.model import FAMILIES
from zoo.store.loading import load_predictor, recipe_of, require_keras_model
from zoo.store.run import Run

_EXAMPLE = """import keras
import numpy as np

model = keras.saving.load_model("model.keras")  # ids [batch, time] -> logits [batch, time, tokens]
ids = np.array([[{boundary}, 2, 3, 2]])  # your own text's ids, after the boundary token
model.compile(keras.optimizers.Adam(1e-4), keras.losses.SparseCategoricalCrossentropy(True))
model.fit(ids[:, :-1], ids[:, 1:])
"""


def write(run: Run, folder: Path) -> str:
    record, ours = (
        run.record,
        require_keras_model(
            run, load_predictor(run), "a keras export needs: use --format savedmodel"
        ),
    )
    model, imports = ours.as_stock_keras(), ""
    if model is None:
        settings = recipe_of(run).model.model_dump()
        layer = LanguageModelLayer(record.family, settings, record.vocab_size, record.boundary_id)
        tokens = keras.Input((None,), dtype="int32", name="tokens")
        model = keras.Model(tokens, call_with(layer, tokens, *ours.weights))
        imports = "from zoo import LanguageModelLayer  # tells Keras of this layer\n\n"
        if record.is_custom and run.script_path.exists():
            imports = f'import runpy\n{imports}runpy.run_path("recipe.py")  # defines the model\n\n'
    model.save(folder / "model.keras")
    return imports + _EXAMPLE.format(boundary=record.boundary_id)


@keras.saving.register_keras_serializable("zoo")
class LanguageModelLayer(keras.Layer):
    """Any neural model, as one layer that Keras can save."""

    def __init__(
        self,
        family: str,
        settings: dict[str, Any],
        vocab_size: int,
        boundary_id: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if family not in FAMILIES:
            raise ValueError(f"the model's class, {family}, is not defined: run its script first")
        described = cast(NeuralSettings, FAMILIES[family](**settings))
        self.vocab_size = vocab_size
        self.model = described.build_model(vocab_size, boundary_id, seed=0)
        self.built = True

    def call(self, tokens: Tensor, training: bool = False) -> Tensor:
        state = self.model.initial_state(keras.ops.shape(tokens)[0])
        return self.model(tokens, state, training=training)[0]

    def compute_output_spec(self, tokens: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((*tokens.shape, self.vocab_size))
