"""How much of a text that is scored the model has trained on."""

from pathlib import Path

from data_prep.progress import Progress
from data_prep.splitting.split import copied_share
from zoo.store.model_source import ModelSource
from zoo.store.run_text import training_files


def trained_share(models: list[ModelSource], text: Path, progress: Progress) -> float | None:
    """Of a cleaned text, by whichever model saw most. None if no training text is at hand."""
    own = [model for model in models if model.results and not model.card.is_yardstick]
    files = dict.fromkeys(file for model in own for file in training_files(model, progress))
    if not files:
        return None
    progress.advance("looking for its training text", 0, 1)
    return max(copied_share(text, file, models[0].card.reading.documents) for file in files)
