"""One training loop, and the methods that it can minimise. Needs the ``torch`` extra.

- ``_fit`` and ``_predict``: the two calls. ``_history``: what ``fit`` returns.
- ``_methods/``: what to minimise. A new method is one file there, and its name below.
- ``_models/``: the book's networks.
- ``_engine/``: ``method`` says what a method may define. ``rows`` and ``stream`` serve the data in
  ``batches``, ``epochs`` takes the steps with the ``settings`` on the ``hardware``, and a
  ``checkpoint`` saves them. ``identity`` tells one run from another.
"""

try:
    import safetensors  # noqa: F401
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name not in ("safetensors", "torch"):
        raise
    raise ModuleNotFoundError(
        "spurious_utils.train needs PyTorch and safetensors, which the package's 'torch' extra "
        'installs. In a copy of the repository, run: pip install ".[torch]"',
        name=error.name,
    ) from error

from spurious_utils.train._engine.checkpoint_file import CheckpointError
from spurious_utils.train._engine.method import Method, Stage, Training
from spurious_utils.train._engine.rows import Batch
from spurious_utils.train._fit import fit
from spurious_utils.train._history import CollapseWarning, History
from spurious_utils.train._methods.groups.group_balanced import GroupBalanced
from spurious_utils.train._methods.groups.group_dro import GroupDRO
from spurious_utils.train._methods.groups.jtt import JTT
from spurious_utils.train._methods.groups.last_layer import LastLayer
from spurious_utils.train._methods.independence import hsic
from spurious_utils.train._methods.learned_mixin import LearnedMixin
from spurious_utils.train._methods.principled import AdversarialTraining, Augmentation, Regularised
from spurious_utils.train._methods.random_texture import RandomTexture
from spurious_utils.train._methods.rebias import ReBias
from spurious_utils.train._methods.resampling import MinimumSupervision, RandomFeatures
from spurious_utils.train._methods.rubi import RUBi
from spurious_utils.train._methods.vanilla import Vanilla
from spurious_utils.train._models.images import bagnet18, resnet18
from spurious_utils.train._models.small import digit_cnn, mlp
from spurious_utils.train._predict import predict

__all__ = [
    "AdversarialTraining",
    "Augmentation",
    "Batch",
    "CheckpointError",
    "CollapseWarning",
    "GroupBalanced",
    "GroupDRO",
    "History",
    "JTT",
    "LastLayer",
    "LearnedMixin",
    "Method",
    "MinimumSupervision",
    "RUBi",
    "RandomFeatures",
    "ReBias",
    "RandomTexture",
    "Regularised",
    "Stage",
    "Training",
    "Vanilla",
    "bagnet18",
    "digit_cnn",
    "fit",
    "hsic",
    "mlp",
    "predict",
    "resnet18",
]
