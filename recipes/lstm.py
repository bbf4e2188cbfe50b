"""An LSTM for any text, sized for a laptop."""

from zoo import LSTM, Recipe, Train

recipe = Recipe(
    model=LSTM(hidden_size=256, tied=True, dropout=0.1),
    train=Train(
        learning_rate=1e-2,
        weight_decay=0.1,
        restart_every=16,
        start_from_unigram=True,
        patience=4,
        valid_tokens=100_000,
    ),
)
