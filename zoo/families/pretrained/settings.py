"""The settings of a pretrained model."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field, NonNegativeInt, field_validator

from data_prep.errors import UserError
from zoo.settings.model import YardstickSettings

if TYPE_CHECKING:
    from data_prep.tokenizers import Tokenizer
    from zoo.contract import Predictor
    from zoo.families.pretrained.source import Source


class Pretrained(YardstickSettings):
    """Any causal model that `transformers` knows, from the Hugging Face Hub or from a folder."""

    stored_name = "pretrained"
    library = "torch"

    revision: str | None = None  # a branch, tag or commit; a run stores the commit
    context: Annotated[int, Field(ge=2)] = 1024  # or the model's own limit, if that is less
    # What begins each window and document. Unless it is given, a run stores the tokenizer's own.
    start_ids: tuple[NonNegativeInt, ...] = ()

    @field_validator("start_ids", mode="before")
    @classmethod
    def _from_text(cls, ids: object) -> object:
        if not isinstance(ids, int | str):
            return ids
        return () if str(ids).lower() in ("", "none") else str(ids).split(",")

    def pinned(self) -> dict[str, object]:
        source = self._opened()
        context = min(self.context, source.longest_context or self.context)
        start_ids = self.start_ids if "start_ids" in self.model_fields_set else source.start_ids()
        if max(start_ids, default=0) >= source.vocab_size:
            raise UserError(f"{source.name} has no token {max(start_ids)}: drop model.start_ids")
        if context < 2 * len(start_ids):
            raise UserError(f"model.context={context} leaves no room after the start: raise it")
        where = {"source": source.name, "revision": source.revision}
        return {**where, "context": context, "start_ids": start_ids}

    def own_tokenizer(self) -> "Tokenizer":
        return self._opened().tokenizer()

    def parameter_count(self) -> int:
        return self._opened().parameters

    def scoring_operations(self, tokens: int) -> float:
        read_twice = 0.0
        if tokens > self.context:  # the window slides, and its newer half is read again
            read_twice = tokens - self.context / 2
        return 2 * self.parameter_count() * (tokens + read_twice)

    def download_notice(self) -> str | None:
        return self._opened().download_notice()

    def gpu_name(self, device: str) -> str | None:
        self._opened()  # which says what to install, if PyTorch is missing
        import torch

        if device != "cpu" and torch.cuda.is_available():
            return str(torch.cuda.get_device_name())
        if device == "gpu":
            raise UserError("PyTorch sees no GPU: install its CUDA build, or drop --device gpu")
        return None

    def load_on(self, use_gpu: bool, boundary_id: int) -> "Predictor":
        network, cached_up_to = self._opened().network("cuda" if use_gpu else "cpu")
        from zoo.families.pretrained.model import SlidingWindow

        return SlidingWindow(network, self.context, cached_up_to, self.start_ids, boundary_id)

    def _opened(self) -> "Source":
        from zoo.families.pretrained.source import open_source

        return open_source(self.source, self.revision)
