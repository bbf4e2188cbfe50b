"""Generating and scoring, beside PyTorch with the same weights."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import zoo
from benchmarks.shapes import SHAPES, Shape
from data_prep import corpora
from data_prep.progress import Progress
from zoo import backend
from zoo.evaluation.scorer import token_nats
from zoo.inference.quick import quick_text_model
from zoo.inference.sampling import Sampling, generate

_TOKENS = 2100
_ROUNDS = 5


def main() -> None:
    test_text = corpora.fetch("ptb", Progress())["test"].absolute()
    os.chdir(tempfile.mkdtemp())
    os.environ["ZOO_CACHE_DIR"] = "cache"
    quick, unprojected = {"train.max_steps": 20}, {"model.embedding_size": None}
    general = zoo.run("lstm", quick | unprojected, offline=True, quiet=True)
    book = zoo.run("ptb-lstm", quick, offline=True, quiet=True)
    _generation(general)
    _scoring(book)
    _private_call(general)
    _native_onnx(general)
    _litert(general)
    Path("lines.txt").write_text("".join((test_text.read_text().splitlines(True) * 3)[:10_000]))
    default = zoo.run("lstm", quick, offline=True, quiet=True)
    _command("first use of zoo:shakespeare", "generate", "zoo:shakespeare", rounds=1)
    _command("zoo generate zoo:shakespeare", "generate", "zoo:shakespeare", "--prompt", "ROMEO:")
    _command("zoo score, 10,000 sentences of PTB with `lstm`", "score", default.name, "lines.txt")


def _command(title: str, *arguments: str, rounds: int = 5) -> None:
    """The median time of the whole command, and its peak memory, by Linux's account."""
    code = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{code}; import zoo.__main__", *arguments]
    results = []
    run = partial(subprocess.run, command, check=True, capture_output=True, text=True)
    seconds = statistics.median(_timed(lambda: results.append(run())) for _ in range(rounds))
    peak = int(results[-1].stdout.rpartition("VmHWM:")[2].split()[0]) / 1000
    print(f"{title}: {seconds:.2f} s, {peak:.0f} MB")


def _generation(trained: zoo.TrainedModel) -> None:
    import torch

    from benchmarks.torch_model import TorchModel

    model = quick_text_model(trained.source)
    shape = Shape(model.tokenizer.vocab_size, trained.recipe.model, zoo.Train())
    rival = TorchModel(shape, trained.model.get_weights()).eval()

    def theirs() -> Iterator[bytes]:
        token, state = torch.tensor([[model.boundary_id]]), None
        with torch.inference_mode():
            for _ in range(_TOKENS):
                logits, state = rival(token, state)
                token = torch.multinomial(torch.softmax(logits, -1), 1)
                yield model.tokenizer.spellings[int(token)]

    def gaps(tokens: Iterator[object]) -> np.ndarray:
        return np.diff([time.perf_counter() for _ in tokens]) * 1e6

    sampling = Sampling(tokens=_TOKENS)
    rounds = [(gaps(generate(model, "", sampling)), gaps(theirs())) for _ in range(_ROUNDS)]
    ours, pytorch = (np.array(times) for times in zip(*rounds, strict=True))
    print(
        f"generation with `lstm`, microseconds a token: zoo {np.median(ours.mean(1)):.0f}, "
        f"PyTorch {np.median(pytorch.mean(1)):.0f}; zoo around token 20 "
        f"{np.median(ours[:, :40]):.0f}, around token 2,000 {np.median(ours[:, 1980:2020]):.0f}"
    )


def _scoring(trained: zoo.TrainedModel) -> None:
    import torch

    from benchmarks.torch_model import TorchModel, tensor

    predictor, ids = trained.source.predictor(), trained.source.held_out("test").ids
    rival = TorchModel(SHAPES["small"], trained.model.get_weights()).eval()

    def theirs(window: int = 256) -> float:
        total, state, column = 0.0, None, tensor(ids)[:, None]
        with torch.inference_mode():
            for tokens, targets in zip(
                column[:-1].split(window), column[1:].split(window), strict=True
            ):
                logits, state = rival(tokens, state)
                total += float(
                    torch.nn.functional.cross_entropy(logits, targets[:, 0], reduction="sum")
                )
        return total

    def ours() -> float:
        return float(token_nats(predictor, ids, rows=1).sum(dtype=np.float64))

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
    rounds = [(_timed(ours), _timed(theirs)) for _ in range(3)]
    mine, pytorch = map(statistics.median, zip(*rounds, strict=True))
    print(f"PTB's test text with `ptb-lstm`, in one row: zoo {mine:.2f} s, PyTorch {pytorch:.2f} s")


def _private_call(trained: zoo.TrainedModel) -> None:
    """Why `backend.compiled` uses TensorFlow's private `_call_flat`."""
    import tensorflow as tf

    model = trained.model
    arguments = tf.constant([[0]]), model.initial_state(1)
    public = tf.function(model.call, jit_compile=True, autograph=False)
    steps = {
        "_call_flat": backend.compiled(model.call, model.variables),
        "the public call": public.get_concrete_function(*arguments),
    }
    works = {name: partial(step, *arguments) for name, step in steps.items()}
    print(f"one step of `lstm`, microseconds: {_in_turns(works, 300)}")


def _native_onnx(trained: zoo.TrainedModel) -> None:
    """Why the recurrent families keep an ONNX writer of their own."""
    import onnxruntime

    from zoo.inference.conversion import converted

    graphs = {"native": trained.model.as_native_onnx(), "converted": converted(trained.model)}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # or an idle session's threads would spin beside the other's
    for length in (1, 256):
        feed = {"tokens": np.zeros((1, length), np.int32)}
        feed["state"] = np.asarray(trained.model.initial_state(1))
        works = {
            name: partial(
                onnxruntime.InferenceSession(graph.SerializeToString(), options).run, None, feed
            )
            for name, graph in graphs.items()
        }
        print(f"`lstm` in ONNX Runtime, microseconds for {length} tokens: {_in_turns(works, 30)}")


def _litert(trained: zoo.TrainedModel) -> None:
    """The other runtime that `zoo generate` could use. Its graph takes only one token a call."""
    from ai_edge_litert.interpreter import Interpreter

    path = trained.export("lite", "litert") / "model.tflite"
    step, ours = (
        Interpreter(str(path)).get_signature_runner(),
        quick_text_model(trained.source).predictor,
    )
    token, state, window = (
        np.zeros((1, 1), np.int32),
        ours.initial_state(1),
        np.zeros((32, 8), np.int32),
    )
    works = {
        "LiteRT": partial(step, tokens=token, state=state),
        "ONNX Runtime": partial(ours.step, token, state),
        "ONNX Runtime scoring 256 tokens": partial(
            ours.nats, window, window, ours.initial_state(32)
        ),
    }
    print(f"one call of `lstm`, microseconds: {_in_turns(works, 100)}")


def _in_turns(works: Mapping[str, Callable[[], object]], calls: int) -> str:
    rounds = [[[_timed(work) for _ in range(calls)] for work in works.values()] for _ in range(5)]
    medians = np.median(rounds, axis=(0, 2)) * 1e6
    return ", ".join(f"{name} {median:,.0f}" for name, median in zip(works, medians, strict=True))


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
