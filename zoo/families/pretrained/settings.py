"""The settings of a pretrained model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from zoo.settings.model import BorrowedSettings

if TYPE_CHECKING:
    from data_prep.tokenizers import Tokenizer
    from zoo.contract import Predictor
    from zoo.families.pretrained.source import Source


class Pretrained(BorrowedSettings):
    """Any causal model that `transformers` knows, from the Hugging Face Hub or from a folder."""

    stored_name = "pretrained"
    library = "torch"

    revision: str | None = None  # a branch, tag or commit; a run stores the commit
    context: Annotated[int, Field(ge=2)] = 1024  # or the model's own limit, if that is less

    def pinned(self) -> dict[str, object]:
        source = self._opened()
        context = min(self.context, source.longest_context or self.context)
        return {"source": source.name, "revision": source.revision, "context": context}

    def own_tokenizer(self) -> "Tokenizer":
        return self._opened().tokenizer()

    def parameter_count(self) -> int:
        return self._opened().parameters

    def scoring_operations(self, tokens: int) -> float:
        read_twice = max(tokens - self.context / 2, 0) * (tokens > self.context)
        return 2 * self.parameter_count() * (tokens + read_twice)

    def download_notice(self) -> str | None:
        return self._opened().download_notice()

    def load_predictor(
        self, arrays: Mapping[str, Any], vocab_size: int, boundary_id: int
    ) -> "Predictor":
        network = self._opened().network()
        from zoo.families.pretrained.model import SlidingWindow

        return SlidingWindow(network, self.context)

    def _opened(self) -> "Source":
        from zoo.families.pretrained.source import open_source

        return open_source(self.source, self.revision)
