"""`vanilla-transformer compare`."""

import argparse
from typing import Any

from .columns import DATA_HELP, add_columns, columns_from
from .options import Commands, add_evaluation, evaluation_options
from .printing import json_line, one_line

SIGNIFICANT = 0.05


def add_parser(commands: Commands) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "compare",
        help="tell whether models really differ",
        description="Score models on one test set, with 95% intervals and a paired test of each against the first.",
    )
    parser.add_argument("models", nargs="+", metavar="MODEL", help="two or more; the first is the baseline")
    parser.add_argument("--test", nargs="+", metavar="DATA", required=True, help=DATA_HELP)
    meaning = "the score to test, by its name in --json (default: bleu, accuracy or micro_f1)"
    parser.add_argument("--metric", metavar="NAME", help=meaning)
    parser.add_argument("--group-seeds", action="store_true", help="join the runs that differ only in their seed")
    parser.add_argument("--json", action="store_true", help="print one JSON list")
    add_columns(parser)
    add_evaluation(parser)
    return parser


def run(arguments: argparse.Namespace) -> None:
    from ..tasks.metrics import SCORE_NAMES
    from ..training.comparison import compare

    options = evaluation_options(arguments) | {"metric": arguments.metric, "group_seeds": arguments.group_seeds}
    entries = compare(arguments.models, arguments.test, columns_from(arguments), **options)
    if arguments.json:
        print(json_line(entries))
        return
    rows = [_cells(entry, SCORE_NAMES) for entry in entries]
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) for name in rows[0]}
    models = [", ".join(one_line(run["model"]) for run in entry.get("runs", [entry])) for entry in entries]
    for row, model in zip([dict(zip(widths, widths, strict=True)), *rows], ["Model", *models], strict=True):
        # The name comes last, as Hangul is two columns wide.
        print(*(row[name].rjust(width) for name, width in widths.items()), model, sep="  ")
    noise = "test rows and seeds" if any(len(entry.get("runs", ())) > 1 for entry in entries) else "test rows"
    tested = SCORE_NAMES[entries[0]["metric"]]
    print(f"\np tests {tested} against the first. A * marks p < {SIGNIFICANT}: more than the luck of these {noise}.")


def _cells(entry: dict[str, Any], score_names: dict[str, str]) -> dict[str, str]:
    metric, p = entry["metric"], entry["p_value"]
    cells = {
        "Parameters": f"{entry['parameters']:,}",
        score_names[metric]: f"{entry[metric]:.2f}",
        "95% interval": "{:.2f} to {:.2f}".format(*entry["interval"]),
        "p  ": "" if p is None else f"{p:.4f} {'*' if p < SIGNIFICANT else ' '}",
    }
    if "runs" in entry:
        cells["Seeds"] = str(len(entry["runs"]))
        cells["Seed SD"] = "" if entry["seed_deviation"] is None else f"{entry['seed_deviation']:.2f}"
    return cells | {name: f"{entry[key]:.2f}" for key, name in score_names.items() if key in entry and key != metric}
