"""A .keras file, tokens in and logits out: of stock layers if the family has them."""

from pathlib import Path
from typing import Any, cast

import keras

from zoo.backend import Tensor
from zoo.exports.card_example import CardExample, example_on_ids
from zoo.families.base.settings import NeuralSettings
from zoo.layers.stock import call_with
from zoo.settings.model import FAMILIES
from zoo.store.model_source import ModelSource

_READING = """model = keras.saving.load_model("model.keras")  # ids [B, T] -> logits [B, T, V]
first_state = []  # it keeps no state, so it reads all the ids again


def read(ids, earlier):
    logits = np.asarray(model(np.array([earlier + ids])))
    return logits[0, len(earlier) :], earlier + ids
"""
_NOTES = (
    "To train it further, compile it with `SparseCategoricalCrossentropy(from_logits=True)`, and "
    "call `model.fit(ids[:, :-1], ids[:, 1:])`."
)


def write(source: ModelSource, folder: Path) -> CardExample:
    record = source.record
    predictor = source.predictor()
    ours = source.keras_model(predictor, "a keras export needs: use --format savedmodel")
    imports = "import keras"
    reading = _READING
    model = ours.as_stock_keras()
    if model is None:
        settings = source.recipe.model.model_dump()
        layer = LanguageModelLayer(record.family, settings, record.vocab_size, record.boundary_id)
        tokens = keras.Input((None,), dtype="int32", name="tokens")
        model = keras.Model(tokens, call_with(layer, tokens, *ours.weights))
        imports += "\nfrom zoo import LanguageModelLayer  # tells Keras of this layer"
        if record.is_custom and source.script:
            imports += "\nimport runpy"
            reading = f'runpy.run_path("recipe.py")  # defines the model\n{reading}'
    model.save(folder / "model.keras")
    return example_on_ids(source, predictor, folder, imports, reading, _NOTES)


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
