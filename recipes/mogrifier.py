"""A Mogrifier LSTM for any text, the size of `lstm` and trained as long."""

from zoo import Mogrifier, Recipe, Train

recipe = Recipe(
    model=Mogrifier(
        hidden_size=248, embedding_size=128, rounds=5, rank=16, map_scale=0.125, tied=True
    ),
    train=Train(
        learning_rate=1e-2,
        schedule="linear",
        window=16,
        restart_every=32,
        start_from_unigram=True,
        patience=4,
        valid_tokens=40_000,
    ),
    fit_to_text=True,
    scale_to_minutes=True,
)
