"""A small causal transformer for any text, as a yardstick for `lstm`."""

from zoo import Recipe, Train, Transformer

recipe = Recipe(
    model=Transformer(hidden_size=160, layers=2, heads=4, context=32, tied=True),
    train=Train(
        learning_rate=3e-3,
        schedule="linear",
        window=32,
        restart_every=16,
        start_from_unigram=True,
        patience=4,
        valid_tokens=40_000,
    ),
    fit_to_text=True,
    scale_to_minutes=True,
)
