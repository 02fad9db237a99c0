"""Loading a model, and getting its answers."""

from ..tasks.predictions import Prediction
from .classifying import classify, classify_file
from .lines import TooLong
from .translating import translate, translate_file

__all__ = ["Prediction", "TooLong", "classify", "classify_file", "translate", "translate_file"]
