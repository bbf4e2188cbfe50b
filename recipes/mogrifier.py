"""A Mogrifier LSTM for any text, the size of `lstm` and trained as long."""

from zoo import Mogrifier, Recipe, Train

recipe = Recipe(
    model=Mogrifier(hidden_size=248, rounds=5, rank=16, map_scale=0.125, tied=True, dropout=0.1),
    train=Train(
        learning_rate=1e-2,
        weight_decay=0.1,
        restart_every=16,
        start_from_unigram=True,
        patience=4,
        valid_tokens=100_000,
    ),
)
