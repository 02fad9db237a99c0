"""The two tasks, by their names."""

from .classification import CLASSIFICATION
from .task import Task
from .translation import TRANSLATION

TASKS: dict[str, Task] = {task.name: task for task in (TRANSLATION, CLASSIFICATION)}
