"""From a bigram to two tied LSTMs, one change at a time. Takes about 15 minutes on two cores.

This is the path of Deep Learning from Scratch 2, on an eighth of Penn Treebank. docs/guide.md goes
through it. `zoo run` trains all of `recipes`, and shows what each gains over the one before.
"""

from zoo import LSTM, MLP, RNN, Data, NGram, Recipe, Tokenizer, Train

bigram = Recipe(
    data=Data(corpus="ptb", max_bytes=600_000),
    tokenizer=Tokenizer(kind="word", vocab_size=2000),
    max_unknown=0.25,
    model=NGram(order=2, smoothing="add-alpha"),
    train=Train(
        epochs=20, batch_size=20, window=35, optimizer="sgd", learning_rate=20, clipnorm=0.25
    ),
)
kneser_ney = bigram.changed({"model": NGram(order=5, smoothing="kneser-ney")})
mlp = kneser_ney.changed({"model": MLP(context=3, embedding_size=128, hidden_size=128)})
rnn = mlp.changed({"model": RNN(hidden_size=128)})
lstm = rnn.changed({"model": LSTM(hidden_size=128)})
dropout = lstm.with_overrides({"model.dropout": 0.3})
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
