"""Find out which kind of model was given."""

import sys

from sklearn.base import BaseEstimator, is_regressor
from sklearn.exceptions import NotFittedError

from spurious_utils.shortcuts._models.base import Classifier
from spurious_utils.shortcuts._models.estimator import EstimatorClassifier
from spurious_utils.shortcuts._models.hugging_face import PipelineClassifier, is_pipeline
from spurious_utils.shortcuts._models.module import ModuleClassifier


def wrap(model: object, batch_size: int) -> Classifier:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(model, torch.nn.Module):
        if any(map(torch.nn.parameter.is_lazy, model.parameters())):
            raise NotFittedError("The module's lazy layers have no weights yet. Train it first.")
        return ModuleClassifier(model, batch_size)
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Give a fitted instance of it.")
    if isinstance(model, BaseEstimator) and is_regressor(model):
        raise TypeError("The model is a regressor. The audit counts errors of a classifier.")
    if type(model).__module__ == "xgboost.core":
        raise TypeError(
            "An XGBoost Booster returns no labels. Save it with save_model, and audit an "
            "XGBClassifier after its load_model."
        )
    if is_pipeline(model):
        return PipelineClassifier(model, batch_size)
    if hasattr(model, "predict"):
        return EstimatorClassifier(model, batch_size)
    if callable(model):
        return Classifier(model, batch_size)
    raise TypeError(
        "model must be a scikit-learn classifier, a torch module or a function, or a Hugging Face "
        f"pipeline, not a {type(model).__name__}."
    )
