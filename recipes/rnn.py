"""A plain tanh RNN for any text, sized for a laptop."""

from zoo import RNN, Recipe, Train

recipe = Recipe(
    model=RNN(hidden_size=256, embedding_size=128, tied=True, init="by_width"),
    train=Train(
        learning_rate=4e-3,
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
