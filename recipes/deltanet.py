"""A Gated DeltaNet for any text, sized like `lstm`."""

from zoo import DeltaNet, Recipe, Train

recipe = Recipe(
    model=DeltaNet(
        hidden_size=176, embedding_size=128, layers=1, heads=4, negative_eigenvalues=True, tied=True
    ),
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
