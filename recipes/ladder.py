"""From a bigram to two tied LSTMs, showing what each change gains.

This is the path of Deep Learning from Scratch 2, on a quarter of Penn Treebank. `zoo run` trains
all of `recipes` in about 15 minutes on two cores, and docs/guide.md explains each step.
"""

from zoo import LSTM, MLP, RNN, Data, NGram, Recipe, Tokenizer, Train

WIDTH = 128

# Every step has this text and these tokens, and every network this training.
bigram = Recipe(
    model=NGram(order=2, smoothing="add-alpha"),
    data=Data(corpus="ptb", max_bytes=1_200_000),
    tokenizer=Tokenizer(kind="word", vocab_size=2000, fold_case=True, split_punctuation=True),
    max_unknown=0.25,  # where 2,000 words cover less of a text, pieces of words take their place
    train=Train(
        epochs=12,
        batch_size=20,
        window=35,
        optimizer="adamw",
        learning_rate=8e-3,
        weight_decay=0.15,
        schedule="linear",
        clipnorm=0.25,
        start_from_unigram=True,
        valid_tokens=20_000,
    ),
)
kneser_ney = bigram.changed({"model": NGram(order=5, smoothing="kneser-ney")})
mlp = bigram.changed(
    {"model": MLP(context=4, embedding_size=WIDTH // 4, hidden_size=WIDTH, init="by_width")}
)
rnn = bigram.changed({"model": RNN(hidden_size=WIDTH, init="by_width")})
lstm = bigram.changed({"model": LSTM(hidden_size=WIDTH, init="by_width")})
dropout = lstm.with_overrides({"model.dropout": 0.12})
tying = dropout.with_overrides({"model.tied": True})
depth = tying.with_overrides({"model.layers": 2})

recipes = {
    "bigram": bigram,
    "kneser-ney": kneser_ney,
    "mlp": mlp,
    "rnn": rnn,
    "lstm": lstm,
    "dropout": dropout,
    "tying": tying,
    "depth": depth,
}
seeds = 3
