"""A tied LSTM on TinyStories (a 2.2 GB download), to set beside the MLP. Needs a GPU."""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="tinystories", documents="marker", marker="<|endoftext|>"),
    tokenizer=Tokenizer(kind="bpe", vocab_size=4096),
    model=LSTM(hidden_size=256, tied=True, dropout=0.05),
    train=Train(token_budget=60_000_000, max_epochs=2, learning_rate=8e-3, weight_decay=0.05),
    target=Target(
        metric="valid/bpb",
        value=0.9326,
        tolerance=0,
        or_better=True,
        published=False,
        source="to beat tinystories-mlp's published figure",
    ),
)
