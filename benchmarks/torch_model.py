"""The same models in PyTorch, on `nn.LSTM` and `nn.GRU`: oneDNN on a CPU, cuDNN on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.shapes import Shape

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class TorchModel(nn.Module):
    def __init__(self, shape: Shape, weights: Sequence[np.ndarray]) -> None:
        """With the `weights` of our model of that shape."""
        super().__init__()
        settings: Any = shape.model
        self.family, width = settings.family(), weights[0].shape[1]
        self.embedding = nn.Embedding(shape.vocab_size, width)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = nn.Linear(settings.hidden_size, shape.vocab_size)
        values = [weights[0], weights[0] if settings.tied else weights[-2].T, weights[-1]]
        if self.family == "mlp":
            self.body: nn.Module = nn.Linear(settings.context * width, settings.hidden_size)
            values += [weights[1].T, weights[2]]
        else:
            kind = nn.LSTM if self.family == "lstm" else nn.GRU
            between = settings.dropout if settings.layers > 1 else 0
            self.body = kind(width, settings.hidden_size, settings.layers, dropout=between)
            for layer in range(settings.layers):
                values += self._converted(*weights[1 + 3 * layer : 4 + 3 * layer])
        for parameter, value in zip(self.parameters(), values, strict=True):
            parameter.data = torch.tensor(np.ascontiguousarray(value))
        for name, parameter in self.body.named_parameters():
            if self.family == "lstm" and "bias_hh" in name:  # Keras's LSTM has one bias
                parameter.requires_grad = False
        if settings.tied:
            self.head.weight = self.embedding.weight
        self.to(DEVICE)

    def forward(self, tokens: torch.Tensor, state: Any) -> tuple[torch.Tensor, Any]:
        """tokens [T, B] -> logits [T * B, V]."""
        if self.family == "mlp":
            context = torch.cat([state[:, 1:], tokens.T], dim=1)
            return self.head(torch.tanh(self.body(self.embedding(context).flatten(1)))), None
        x, state = self.body(self.dropout(self.embedding(tokens)), state)
        state = tuple(s.detach() for s in state) if self.family == "lstm" else state.detach()
        return self.head(self.dropout(x).flatten(0, 1)), state

    def _converted(
        self, kernel: np.ndarray, matrix: np.ndarray, bias: np.ndarray
    ) -> list[np.ndarray]:
        if self.family == "lstm":
            return [kernel.T, matrix.T, bias, np.zeros_like(bias)]
        # Keras has update, reset, candidate; PyTorch has reset first.
        gates = (np.split(array, 3) for array in (kernel.T, matrix.T, bias[0], bias[1]))
        return [np.concatenate([reset, update, candidate]) for update, reset, candidate in gates]


def tensor(ids: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(ids.astype(np.int64)).to(DEVICE)
