"""A small causal transformer for any text, as a yardstick for `lstm`."""

from zoo import Recipe, Train, Transformer

recipe = Recipe(
    model=Transformer(hidden_size=128, layers=3, heads=4, context=32, tied=True, dropout=0.05),
    train=Train(
        learning_rate=4e-3, weight_decay=0.1, restart_every=16, patience=4, valid_tokens=100_000
    ),
)
