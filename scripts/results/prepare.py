"""Makes the files that the other scripts read, from the corpora as they are published. It replaces no file.

DATA holds any of: multi30k/, nsmc/ and chatbot_ko/, clones of the repositories that docs/data.md links to.
"""

import argparse
import csv
import gzip
import hashlib
import html
import io
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from hf_vanilla_transformer import Columns, preview

MULTI30K_SPLITS = {"train": "train", "val": "val", "test2016": "test_2016_flickr"}
CHATBOT_COLUMNS = Columns(text_columns="Q", label_map={"0": "일상", "1": "이별", "2": "사랑"})
SPLITS, HASH_BYTES = Path(__file__).parent / "splits", 6
Row = tuple[str, str]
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
    published = preview("classification", folder / "ChatbotData.csv", CHATBOT_COLUMNS)
    for split, rows in our_splits(folder.name, ((row["text"], row["label"]) for row in published)):
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([("text", "label"), *rows])
        yield folder / f"{split}.csv", text.getvalue()


def nsmc(folder: Path) -> Made:
    """A row's hash covers its label, so each review is offered with both."""
    reviews = (each["review"] for file in (folder / "raw").glob("*.json") for each in json.loads(file.read_bytes()))
    offered = ((text, label) for review in reviews for text in {review, html.unescape(review)} for label in "01")
    for split, rows in our_splits(folder.name, offered):
        yield folder / f"{split}.txt", "".join(f"{text}\t{label}\n" for text, label in [("document", "label"), *rows])


def row_hash(text: str, label: str) -> bytes:
    return hashlib.sha256(f"{text}\t{label}".encode(errors="replace")).digest()[:HASH_BYTES]


def our_splits(corpus: str, published: Iterable[Row]) -> Iterator[tuple[str, list[Row]]]:
    """A file in `SPLITS` holds the hashes of its split's rows, end to end and in their order."""
    rows = ((" ".join(text.split()), label) for text, label in published)
    by_hash = {row_hash(*row): row for row in rows}
    for split in ("train", "val", "test"):
        listed = (SPLITS / f"{corpus}.{split}.bin").read_bytes()
        hashes = [listed[at : at + HASH_BYTES] for at in range(0, len(listed), HASH_BYTES)]
        if missing := sum(each not in by_hash for each in hashes):
            sys.exit(f"{corpus} lacks {missing:,} rows of our {split} split. Check out the commit in docs/data.md.")
        yield split, [by_hash[each] for each in hashes]


def prepare(data: Path) -> None:
    for make, sign in ((multi30k, "data/task1"), (chatbot_ko, "ChatbotData.csv"), (nsmc, "raw")):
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
