"""AWD-LSTM's two penalties on the last layer's output. They are trained on, and never reported."""

import keras
from keras import ops

from zoo.backend import Tensor


class ActivationPenalties(keras.Layer):
    def __init__(self, on_size: float, on_change: float) -> None:
        super().__init__(name="penalties")
        self.on_size, self.on_change = on_size, on_change

    def call(self, dropped: Tensor, whole: Tensor, training: bool = False) -> Tensor:
        """Adds the losses, and returns `dropped`.

        Both tensors are the layer's output, [T, B, H]: `dropped` after dropout, and `whole` before
        it.
        """
        if training and self.on_size:
            self.add_loss(self.on_size * ops.mean(ops.square(dropped)))
        if training and self.on_change and whole.shape[0] > 1:
            self.add_loss(self.on_change * ops.mean(ops.square(whole[1:] - whole[:-1])))
        return dropped
