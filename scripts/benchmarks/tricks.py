"""What each trick in `fast/` is worth for `tiny`: the time without it, divided by the time with all of them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from unittest.mock import patch

import torch

from hf_vanilla_transformer import load, translate
from hf_vanilla_transformer.fast import batched_search, beams, decoding_step, dropout, kernels, threads
from hf_vanilla_transformer.model.decoding import generate_all
from hf_vanilla_transformer.model.losses import projected_cross_entropy
from hf_vanilla_transformer.training import step

from .measuring import TRANSLATOR, Setup, print_table, timed
from .trainers import Run

STEPS, SENTENCES = 6, 384
Removals = dict[str, AbstractContextManager]


def in_training(setup: Setup) -> None:
    run, rows = Run("translation", setup.examples, setup.device, STEPS, preset="tiny", epochs=12), []
    for precision in setup.precisions:
        removals: Removals = {
            "Chunked loss": patch.object(type(run.loaded.model), "projected_loss", projected_cross_entropy),
            "FastDropout": patch.object(dropout, "is_plain_cpu", lambda tensor: False),
            "A pass for each thread": patch.object(step, "_learns_on_threads", lambda *args: False),
        }
        if precision != "fp32":
            removals["Equation 1 as written"] = patch.object(kernels, "_fused_is_slow", lambda keys: False)
        rows += compare(setup, f"Training, {precision}", partial(run.ours, precision), removals)
    print_table(["Work", "Trick", "Worth"], rows)


def in_search(setup: Setup) -> None:
    product = decoding_step._product
    removals = {
        "Search, against generate()": patch.object(
            batched_search, "search_all", lambda *args, **_: generate_all(*args)
        ),
        "The flat step, against modules": patch.object(batched_search, "decoder_is_stock", lambda model: False),
        "A batch for each thread": patch.object(threads, "LEAST_ROWS", 10**9),
        "One tensor for the logits": patch.object(decoding_step, "_product", lambda *args, out=None: product(*args)),
        "top_k by groups": patch.object(beams, "top_k", torch.topk),
    }
    work = timed(translate, load(TRANSLATOR, device=str(setup.device)), setup.german(SENTENCES), bare=True)
    print_table(["Work", "Trick", "Worth"], compare(setup, "Beam 4", work, removals))


def compare(setup: Setup, name: str, work: Callable[[], float], removals: Removals) -> list[list[str]]:
    def without(removal: AbstractContextManager) -> float:
        with removal:
            return work()

    seconds = setup.median_seconds({"": work} | {trick: partial(without, each) for trick, each in removals.items()})
    return [[name, trick, f"{seconds[trick] / seconds['']:.2f}×"] for trick in removals]
