"""A minGRU for any text, sized like `lstm`."""

from zoo import MinGRU, Recipe, Train

recipe = Recipe(
    model=MinGRU(hidden_size=192, embedding_size=128, layers=1, mlp_ratio=1.5, tied=True),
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
