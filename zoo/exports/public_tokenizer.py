"""Saving a tokenizer to share, without the paths that SentencePiece notes in a user's model."""

from pathlib import Path

from data_prep.tokenizers import Tokenizer
from data_prep.tokenizers.pieces import FOREIGN

# Paths, all of which only training reads. Our own models are trained from memory, and have none.
_PATHS = {
    "trainer_spec": ("input", "model_prefix", "seed_sentencepieces_file"),
    "normalizer_spec": ("normalization_rule_tsv",),
    "denormalizer_spec": ("normalization_rule_tsv",),
}


def save_public_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    tokenizer.save(folder)
    if tokenizer.kind != FOREIGN:
        return
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    path = folder / "tokenizer.model"
    model = ModelProto.FromString(path.read_bytes())
    model.DiscardUnknownFields()  # in one, older trainers kept sentences of their text
    for part, fields in _PATHS.items():
        if model.HasField(part):
            for field in fields:
                getattr(model, part).ClearField(field)
    path.write_bytes(model.SerializeToString())
