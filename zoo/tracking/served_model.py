"""The file that MLflow copies into a logged model, and runs to load it."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

from data_prep.errors import UserError
from zoo.serving.service import Service


class ServedModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.service = Service(Path(context.artifacts["export"]))

    def predict(
        self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        # Over HTTP, {"text": [...]} may arrive as one row that holds the list.
        texts = model_input["text"].explode().tolist()
        try:
            return pd.DataFrame(self.service.answer(texts, params or {}))
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(ServedModel())
