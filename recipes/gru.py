"""A GRU for any text, sized for a laptop."""

from zoo import GRU, Recipe, Train

recipe = Recipe(
    model=GRU(hidden_size=256, tied=True, dropout=0.1),
    train=Train(
        learning_rate=8e-3,
        weight_decay=0.1,
        restart_every=16,
        start_from_unigram=True,
        patience=4,
        valid_tokens=100_000,
    ),
)
