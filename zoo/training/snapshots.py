"""The weights at the steps of train.keep_at, which can then be used as RUN@STEP."""

from zoo.layers.language_model import weights_of
from zoo.store.files import write_arrays
from zoo.store.run import Run
from zoo.training.trainer import Trainer


def save_snapshot(run: Run, trainer: Trainer, step: int, tokens_seen: int) -> None:
    with trainer.averaged():
        weights = weights_of(trainer.model)
    (path := run.snapshot_path(step)).parent.mkdir(exist_ok=True)
    write_arrays(path, weights, {"step": step, "tokens_seen": tokens_seen})
