"""AWD-LSTM on Penn Treebank, without its fine-tuning. Needs a GPU, and hours.

The source varies the window's length around 70; here it is fixed, as in DeepMind's port.
"""

from zoo import LSTM, Data, Recipe, Target, Tokenizer, Train

recipe = Recipe(
    data=Data(corpus="ptb", documents="lines"),
    tokenizer=Tokenizer(kind="word", vocab_size=10_000),
    model=LSTM(
        embedding_size=400,
        hidden_size=(1150, 1150, 400),
        layers=3,
        tied=True,
        init="by_width",
        token_dropout=0.1,
        input_dropout=0.4,
        between_dropout=0.25,
        dropout=0.4,
        locked_dropout=True,
        weight_drop=0.5,
        activation_penalty=2,
        change_penalty=1,
    ),
    train=Train(
        epochs=500,
        batch_size=20,
        window=70,
        reset_each_epoch=True,
        optimizer="sgd",
        learning_rate=30,
        weight_decay=1.2e-6,
        clipnorm=0.25,
        schedule="constant",
        average_after=5,
    ),
    target=Target(
        metric="test/perplexity",
        value=58.8,
        source="Merity et al. (2018), as given in salesforce/awd-lstm-lm",
    ),
)
