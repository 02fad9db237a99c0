"""What `translate` and `classify` read: one item for each line or row."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from hf_vanilla_transformer.data.columns import Columns
from hf_vanilla_transformer.data.inputs import Overlong, read_inputs
from hf_vanilla_transformer.data.reading.files import MAX_LINE_LENGTH
from hf_vanilla_transformer.errors import UserError

from .writing import workbook, write


def test_one_text_for_each_line(tmp_path):
    path = write(tmp_path / "a.txt", '\ufeff"a, b\r\n\nc\u2028d\re\n \n\u1100\u1161')
    for table in True, False:
        assert list(read_inputs(path, table=table)) == ['"a, b', "", "c\u2028d\re", "", "가"]


@pytest.mark.parametrize("excess", [1, 2, 3, 2 * MAX_LINE_LENGTH])
def test_an_overlong_line_costs_only_its_own_place(tmp_path, excess):
    longest = "a" * MAX_LINE_LENGTH
    overlong = longest + "b" * excess
    path = write(tmp_path / "a.txt", f"{overlong}\r\n{longest}\r\nc\n{overlong}")
    assert list(read_inputs(path, table=False)) == [Overlong(1), longest, "c", Overlong(4)]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
def test_an_overlong_row_costs_only_its_own_place(tmp_path, name):
    texts = ["a" * (MAX_LINE_LENGTH + 1), "b", "c," * MAX_LINE_LENGTH, "d"]
    lines = (
        ["text,id", *(f"{text},0" for text in texts)] if name == "a.csv" else [json.dumps({"text": t}) for t in texts]
    )
    assert list(read_inputs(write(tmp_path / name, "\n".join(lines)), table=True)) == [
        Overlong(1),
        "b",
        Overlong(3),
        "d",
    ]


def test_rows_that_are_empty_or_left_out_keep_their_place(tmp_path):
    rows = [["A title"], ["age", "a", "b"], ["old", "x", "y"], [], ["young", "z"], ["old", None, 7]]
    columns = Columns(text_columns=["a", "b"], where={"age": "old"})
    assert list(read_inputs(workbook(tmp_path / "a.xlsx", data=rows), columns, table=True)) == ["x y", "", "", "7"]


def test_a_table_of_one_column_keeps_its_commas(tmp_path):
    path = write(tmp_path / "a.csv", 'text\n"Yes, please"\nNo\n"A ""b"""\n')
    assert list(read_inputs(path, table=True)) == ["Yes, please", "No", 'A "b"']


@pytest.mark.parametrize(("columns", "sent"), [(None, "a\n"), (Columns(text_columns="q"), 'id,q\n1,"a"\n')])
def test_a_line_from_a_pipe_does_not_wait_for_the_next(monkeypatch, columns, sent):
    reading, writing = os.pipe()
    with open(reading) as stdin, ThreadPoolExecutor(1) as pool, open(writing, "w") as sender:
        monkeypatch.setattr("sys.stdin", stdin)
        print(sent, end="", file=sender, flush=True)
        assert pool.submit(next, read_inputs(None, columns, table=True)).result(timeout=60) == "a"


@pytest.mark.parametrize(("name", "table"), [("a.txt", False), ("a.csv", True)])
def test_a_file_of_carriage_returns_is_refused_and_not_read_as_one_line(tmp_path, name, table):
    with pytest.raises(UserError, match="carriage returns"):
        list(read_inputs(write(tmp_path / name, "text,stars\rgood,5\rbad,1\r"), table=table))
