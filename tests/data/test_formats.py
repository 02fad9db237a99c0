"""Every format gives the same examples."""

import gzip
import json
import zipfile

import datasets
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vanilla_transformer.data.examples import read_examples
from hf_vanilla_transformer.errors import UserError

from .writing import HEADER, ROWS, delimited, read, rows_of, workbook, write

FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = FRAME.to_dict("records")
TEXTS = {
    "a.csv": FRAME.to_csv(),
    "A.CSV": FRAME.to_csv(index=False),
    "a.tsv": FRAME.to_csv(sep="\t", index=False),
    "a.txt": "".join(f"{text}\t{label}\n" for text, label in [HEADER, *ROWS]),
    "a.jsonl": FRAME.to_json(orient="records", lines=True),
    "array.json": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "pandas.json": FRAME.to_json(),
    **{f"{orient}.json": FRAME.to_json(orient=orient) for orient in ("split", "index", "table")},
    **{f"named-{orient}.json": FRAME.set_axis([*"vwxyz"]).to_json(orient=orient) for orient in ("columns", "index")},
    "columns.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats_plain_and_packed(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"folder/{name}", TEXTS[name])
        archive.writestr("_about.txt", "a note")
        archive.writestr(f"__MACOSX/folder/._{name}", "a leftover")
    assert read(write(tmp_path / name, TEXTS[name])) == ROWS
    assert read(write(tmp_path / name, "\ufeff" + TEXTS[name].replace("\n", "\r\n"))) == ROWS
    assert read(write(tmp_path / name, TEXTS[name], "utf-16"), encoding="utf-16") == ROWS
    assert read(write(tmp_path / f"{name}.gz", gzip.compress(TEXTS[name].encode()))) == ROWS
    assert read(tmp_path / "a.zip") == ROWS


def test_the_digest_follows_the_examples_and_not_the_file(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    sources = [
        write(tmp_path / "a.csv", TEXTS["a.csv"]),
        tmp_path / "a.parquet",
        workbook(tmp_path / "a.xlsx", data=[HEADER, *ROWS]),
        datasets.Dataset.from_pandas(FRAME),
    ]
    results = [read_examples("classification", source) for source in sources]
    assert [rows_of(examples) for examples in results] == [ROWS] * 4
    assert len({examples.digest for examples in results}) == 1
    assert results[0].dataset.to_list() == RECORDS
    assert results[0].name == "a.csv"
    assert read_examples("classification", sources[3].select([1, 0, 2, 3, 4])).digest != results[0].digest


def test_the_hubs_translation_rows(tmp_path):
    features = datasets.Features({"translation": datasets.Translation(["de", "en"])})
    rows = [{"translation": {"en": "A dog.", "de": "Ein Hund."}}, {"translation": {"en": "No.", "de": "Nein."}}]
    dataset = datasets.Dataset.from_list(rows, features)
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.to_json(tmp_path / "a.jsonl")
    for data in dataset, tmp_path / "a.parquet", tmp_path / "a.jsonl":
        pairs = read(data, "translation", source_column="translation.en", target_column="translation.de")
        assert pairs == [("A dog.", "Ein Hund."), ("No.", "Nein.")]


def test_class_labels_give_their_names(tmp_path):
    classes = datasets.ClassLabel(names=["bad", "good"])
    features = datasets.Features(text=datasets.Value("string"), label=classes, tags=datasets.List(classes))
    columns = {"text": ["a", "b", "c"], "label": [1, -1, 0], "tags": [[0, 1], [], [1]]}
    dataset = datasets.Dataset.from_dict(columns, features)
    dataset.to_parquet(tmp_path / "a.parquet")
    for data in dataset, tmp_path / "a.parquet":
        assert read(data) == [("a", "good"), ("c", "bad")]
        assert read(data, label_column="tags") == [("a", ["bad", "good"]), ("b", []), ("c", ["good"])]


def test_a_workbook_as_people_lay_it_out(tmp_path, caplog):
    rows = [["Survey"], [], [None, " Text ", "LABEL"], [None, "a", 1], [None, "b"], [], [None, 12, 2.5]]
    path = workbook(tmp_path / "a.xlsx", merged=["C4:C6"], notes=[["Read me"]], data=rows)
    examples = read_examples("classification", path)
    assert rows_of(examples) == [("a", "1"), ("b", "1"), ("12", "2.5")]
    assert examples.skipped == {"above the header": 2, "empty": 1}
    assert "reading the sheet 'data', and not 'notes'" in caplog.text


def test_line_aligned_files_end_a_line_only_at_a_line_feed(tmp_path):
    lines = ['"An open quotation', "a\ttab", "no\xa0break", "a\u2028b\x85c\x0bd\x0ce\rf", "1", "NA"]
    first = write(tmp_path / "a.en", "\ufeff" + "\r\n".join(lines))
    second = write(tmp_path / "a.de.gz", gzip.compress(b"u\nv\nw\nx\n2\nz\n\n\n"))
    assert read([first, second], "translation") == list(zip(lines, "uvwx2z", strict=True))


def test_a_blank_line_keeps_the_others_aligned(tmp_path):
    files = [write(tmp_path / "a", "a\n\nc\n\ne\n"), write(tmp_path / "b", "A\nB\n\n\nE\n")]
    examples = read_examples("translation", files)
    assert rows_of(examples) == [("a", "A"), ("e", "E")]
    assert examples.skipped == {"with no source": 1, "with no target": 1, "empty": 1}


@pytest.mark.parametrize(
    ("name", "form"), [("a.jsonl", "{}\n{}\n{}"), ("a.json", "{}\n{}\n{}"), ("a.json", "[{}, {}, {},]")]
)
def test_json_values_become_text(tmp_path, name, form):
    long = "9" * 5000  # Python refuses to make an integer of it.
    records = ['{"text": "\\ud83d a\tb", "label": true}', '{"label": NaN}', f'{{"text": {long}, "label": 1.0}}']
    assert read(write(tmp_path / name, form.format(*records))) == [("\ufffd a\tb", "true"), (long, "1")]


@given(st.lists(st.text('au가😀\ud83d"\\,]', min_size=1), min_size=1), st.integers(0, 60))
def test_json_is_the_same_wherever_a_chunk_ends(tmp_path_factory, texts, shift):
    records = [{"text": text, "other": [False, None, -1.5e-7], "label": 12345} for text in texts]
    content = " " * (2**16 - shift) + json.dumps(records)  # ijson reads 2¹⁶ characters at a time.
    found = read(write(tmp_path_factory.mktemp("json") / "a.json", content))
    assert found == [(text.replace("\ud83d", "\ufffd"), "12345") for text in texts]


def test_no_record_is_lost_or_doubled_around_what_only_python_reads(tmp_path):
    records = [
        {"text": f"text {number}", "label": "a", "score": float("nan") if number == 3000 else 1}
        for number in range(4000)
    ]
    assert read(write(tmp_path / "a.json", json.dumps(records))) == [(record["text"], "a") for record in records]


def test_a_json_error_names_its_line(tmp_path):
    good = '{"text": "a", "label": "b"},\n' * 3000
    with pytest.raises(UserError, match="not JSON at line 3,002"):
        read(write(tmp_path / "a.json", f"[\n{good}{{'text': 1}},\n{good}]"))


def test_more_rows_than_a_batch(tmp_path):
    rows = [(f"text {i}", str(i % 7)) for i in range(25_000)]
    assert read(write(tmp_path / "a.csv", delimited([HEADER, *rows]))) == rows


def test_a_sheet_can_be_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", train=[HEADER, *ROWS[:2]], test=[HEADER, *ROWS[2:]])
    assert read(path, sheet="Test") == ROWS[2:]
    with pytest.raises(UserError, match=r"no sheet 'valid'\. Give `sheet` one of 'train', 'test'"):
        read(path, sheet="valid")


def test_a_stray_cell_far_from_the_data_is_refused(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "a.xlsx", data=[HEADER, *ROWS]))
    book["data"]["Z1048576"].number_format = "0.0"  # A format alone costs nothing.
    book.save(path)
    assert read(path) == ROWS
    book["data"]["Z1048576"] = "x"
    book.save(path)
    with pytest.raises(UserError, match="reaches row 1,048,576 and column 26, and the limit"):
        read(path)
