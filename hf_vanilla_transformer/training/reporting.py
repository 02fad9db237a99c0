"""A run's curves for TensorBoard."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..extras import import_extra

Report = Callable[[str, int, Mapping[str, float]], None]  # Takes "train" or "validation", a step and its figures.


def require_reporter(report_to: str | None) -> None:
    if report_to is not None:
        import_extra("tensorboard", "tensorboard", "`report_to`")


@contextmanager
def reporting(report_to: str | None, folder: Path, done: int) -> Iterator[Report]:
    if report_to is None:
        yield lambda *figures: None
        return
    from torch.utils.tensorboard import SummaryWriter

    # A stopped run may have logged steps after its last checkpoint. Purging hides them.
    with SummaryWriter(folder / "runs", purge_step=done + 1, flush_secs=10) as writer:

        def report(group: str, step: int, figures: Mapping[str, float]) -> None:
            for name, value in figures.items():
                writer.add_scalar(f"{group}/{name}", value, step)

        yield report
