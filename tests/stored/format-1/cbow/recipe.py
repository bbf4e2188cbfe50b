"""The last three embeddings summed, blind to their order, for any text."""

from zoo import CBOW, Recipe, Train

recipe = Recipe(
    model=CBOW(context=3, embedding_size=128, dropout=0.1),
    train=Train(
        learning_rate=1e-2,
        weight_decay=0.1,
        patience=4,
        valid_tokens=100_000,
        batch_size=1024,
        window=1,
        shuffle=True,
    ),
)
