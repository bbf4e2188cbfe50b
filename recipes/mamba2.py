"""A Mamba-2 for any text, sized like `lstm`."""

from zoo import Mamba2, Recipe, Train

recipe = Recipe(
    model=Mamba2(hidden_size=176, embedding_size=128, layers=2, heads=4, tied=True),
    train=Train(
        learning_rate=2.5e-3,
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
