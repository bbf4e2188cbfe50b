"""Ways to train a shape. Each takes a range of steps, and gives their seconds and mean loss."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.shapes import Shape
from zoo import backend
from zoo.training.neural.batches import Batches

Steps = Callable[[int, int], tuple[list[float], float]]  # from, to -> seconds, mean loss


def first_weights(shape: Shape) -> list[np.ndarray]:
    backend.start()

    return list(shape.model.build_model(shape.vocab_size, 0, seed=0).get_weights())


def ours(shape: Shape, weights: Sequence[np.ndarray], backend_name: str) -> Steps:
    backend.start(backend_name)
    from zoo.training.neural.split_step import SplitTrainer
    from zoo.training.neural.trainer import Trainer

    model = shape.model.build_model(shape.vocab_size, 0, seed=0)
    model.set_weights(weights)
    is_split, path = shape.train.accumulate > 1, shape.train.path.replace("auto", "xla")
    trainer = SplitTrainer(model, shape.train) if is_split else Trainer(model, shape.train, path)
    return stepping(trainer, shape.batches())


def stepping(trainer: Any, batches: Batches) -> Steps:
    """A trainer's bare steps, in calls as long as those of a run."""

    def steps(start: int, stop: int) -> tuple[list[float], float]:
        times: list[float] = []
        trainer.loss_sum.assign(0.0)
        step, blocks = start, batches.feed(start)
        block = next(blocks)
        while step < stop:
            began = time.perf_counter()
            if step not in block.steps:
                block = next(blocks)
            count = min(trainer.steps_a_call, block.steps.stop - step, stop - step)
            trainer.take_steps(block, step, [batches.train.learning_rate] * count)
            times += [(time.perf_counter() - began) / count] * count
            step += count
        return times, float(trainer.loss_sum.numpy()) / len(times)

    return steps


def stock_keras(shape: Shape, weights: Sequence[np.ndarray]) -> Steps:
    """As its guides teach: stateful layers and `fit`."""
    backend.start("tensorflow")
    import keras
    from keras import layers

    settings: Any = shape.model
    train, batches = shape.train, shape.batches()
    is_mlp = settings.family() == "mlp"
    embedding = (layers.ReversibleEmbedding if settings.tied else layers.Embedding)(
        *weights[0].shape
    )
    length = settings.context if is_mlp else train.window
    tokens = keras.Input((length,), train.batch_size, "int32")
    x = layers.Dropout(settings.dropout)(embedding(tokens))
    if is_mlp:
        x = layers.Dense(settings.hidden_size, "tanh")(layers.Reshape((1, -1))(x))
    for _ in range(0 if is_mlp else settings.layers):
        kind = layers.LSTM if settings.family() == "lstm" else layers.GRU
        x = kind(settings.hidden_size, return_sequences=True, stateful=True)(x)
        x = layers.Dropout(settings.dropout)(x)
    logits = embedding(x, reverse=True) if settings.tied else layers.Dense(shape.vocab_size)(x)
    model = keras.Model(tokens, logits)
    model.set_weights(weights[: len(model.weights)])  # its tied layer has no bias
    optimizer = keras.optimizers.SGD if train.optimizer == "sgd" else keras.optimizers.Adam
    model.compile(
        optimizer(train.learning_rate, global_clipnorm=train.clipnorm),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )

    def pairs(start: int, stop: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for batch in map(batches.__getitem__, range(start, stop)):
            before = [batch["state"][:, 1:]] if is_mlp else []
            yield np.concatenate([*before, batch["tokens"]], axis=1), batch["targets"]

    return _fitting(model, pairs)


def pytorch(shape: Shape, weights: Sequence[np.ndarray]) -> Steps:
    import torch

    from benchmarks.torch_model import DEVICE, TorchModel, tensor

    model, train, batches = TorchModel(shape, weights), shape.train, shape.batches()
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if train.optimizer == "sgd":
        optimizer: Any = torch.optim.SGD(trained, train.learning_rate, fused=True)
    else:
        optimizer = torch.optim.Adam(trained, train.learning_rate, eps=1e-7, fused=True)
    torch.backends.cuda.matmul.allow_tf32 = True  # as TensorFlow and JAX do
    is_mixed = train.precision == "bfloat16"
    state = None

    def steps(start: int, stop: int) -> tuple[list[float], float]:
        nonlocal state
        times, losses = [time.perf_counter()], []
        for batch in map(batches.__getitem__, range(start, stop)):
            state = tensor(batch["state"]) if "state" in batch else state
            with torch.autocast(DEVICE, torch.bfloat16, enabled=is_mixed):
                logits, state = model(tensor(batch["tokens"].T), state)
                loss = torch.nn.functional.cross_entropy(
                    logits, tensor(batch["targets"].T).flatten()
                )
            del logits
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, train.clipnorm)
            optimizer.step()
            # On a GPU it is not read yet, so that the device never waits for the host.
            losses.append(loss.item() if DEVICE == "cpu" else loss.detach())
            times.append(time.perf_counter())
        mean = float(np.mean([float(loss) for loss in losses]))
        return _gaps([*times[:-1], time.perf_counter()]), mean

    return steps


def _fitting(model: Any, feed: Callable[[int, int], Any]) -> Steps:
    import keras

    def steps(start: int, stop: int) -> tuple[list[float], float]:
        times = [time.perf_counter()]
        clock = keras.callbacks.LambdaCallback(
            on_train_batch_end=lambda _, logs: (
                float(logs["loss"]),
                times.append(time.perf_counter()),
            )
        )
        history = model.fit(
            feed(start, stop),
            steps_per_epoch=stop - start,
            callbacks=[clock],
            shuffle=False,
            verbose=0,
        )
        return _gaps(times), history.history["loss"][0]

    return steps


def _gaps(times: list[float]) -> list[float]:
    return [later - earlier for earlier, later in itertools.pairwise(times)]
