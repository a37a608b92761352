"""How long a launch will take, by the compiler's model of the chip."""

from tegula._predict.model import Kernel, Launch, Model, Read
from tegula._predict.prediction import Prediction

__all__ = ["Kernel", "Launch", "Model", "Prediction", "Read"]
