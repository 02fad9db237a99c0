"""Makes the files that the other scripts read, from the corpora as they are published. It replaces no file.

DATA holds any of: multi30k/, nsmc/ and chatbot_ko/, clones of the repositories that docs/data.md links to.
"""

import argparse
import csv
import gzip
import io
import random
from collections.abc import Iterator
from pathlib import Path

from hf_vanilla_transformer import Columns, preview

MULTI30K_SPLITS = {"train": "train", "val": "val", "test2016": "test_2016_flickr"}
CHATBOT_COLUMNS = Columns(text_columns="Q", label_map={"0": "일상", "1": "이별", "2": "사랑"})
NSMC_ROWS = 100_000
Made = Iterator[tuple[Path, str]]


def multi30k(folder: Path) -> Made:
    published = folder / "data" / "task1"
    for split, name in MULTI30K_SPLITS.items():
        for language in ("en", "de"):
            raw = gzip.decompress((published / "raw" / f"{name}.{language}.gz").read_bytes())
            yield folder / "raw" / f"{split}.{language}", raw.decode()
            tokenised = (published / "tok" / f"{name}.lc.norm.tok.{language}").read_bytes()
            yield folder / "tok" / f"{split}.{language}", tokenised.decode()


def chatbot_ko(folder: Path) -> Made:
    for split, rows in split_without_repeats([folder / "ChatbotData.csv"], CHATBOT_COLUMNS).items():
        csv.writer(text := io.StringIO()).writerows([("text", "label"), *rows])
        yield folder / f"{split}.csv", text.getvalue()


def nsmc(folder: Path) -> Made:
    files = [folder / "ratings_train.txt", folder / "ratings_test.txt"]
    for split, rows in split_without_repeats(files, Columns(text_columns="document"), NSMC_ROWS).items():
        yield folder / f"{split}.txt", "".join(f"{text}\t{label}\n" for text, label in [("document", "label"), *rows])


def split_without_repeats(files: list[Path], columns: Columns, most: int | None = None) -> dict[str, list]:
    """A tenth each for validation and testing."""
    labels = {row["text"]: row["label"] for file in files for row in preview("classification", file, columns)}
    rows = random.Random(0).sample(list(labels.items()), min(len(labels), most or len(labels)))
    tenth = len(rows) // 10
    return {"train": rows[2 * tenth :], "val": rows[:tenth], "test": rows[tenth : 2 * tenth]}


def prepare(data: Path) -> None:
    for make, sign in ((multi30k, "data/task1"), (chatbot_ko, "ChatbotData.csv"), (nsmc, "ratings_train.txt")):
        folder = data / make.__name__
        if not (folder / sign).exists():
            print(f"Skipped {folder}, which has no {sign}.")
            continue
        files = dict(make(folder))
        if present := [path for path in files if path.exists()]:  # Half of another split would leak into this one.
            print(f"Skipped {folder}, which has {present[0].name} already.")
            continue
        for path, text in files.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())
            print(f"Wrote {path}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    prepare(parser.parse_args().data)
