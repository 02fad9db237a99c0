"""Translation and classification. All that differs between the two is in one object for each."""

from .classification import CLASSIFICATION
from .task import Task
from .translation import TRANSLATION

TASKS: dict[str, Task] = {task.name: task for task in (TRANSLATION, CLASSIFICATION)}
