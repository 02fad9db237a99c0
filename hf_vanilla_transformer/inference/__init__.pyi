from .classifying import Prediction as Prediction
from .classifying import classify as classify
from .classifying import classify_file as classify_file
from .lines import TooLong as TooLong
from .translating import translate as translate
from .translating import translate_file as translate_file
