"""CSV and TSV as people save them."""

import csv
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vanilla_transformer.data.examples import read_examples
from hf_vanilla_transformer.data.reading.tables import LOOKAHEAD_LINES

from .writing import HEADER, ROWS, delimited, read, rows_of, write

CLEAN = delimited([HEADER, *ROWS])
SAVED = {
    "semicolons": delimited([HEADER, *ROWS], delimiter=";"),
    "bars": delimited([HEADER, *ROWS], delimiter="|"),
    "tabs, all quoted": delimited([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "BOM before a quoted name": "\ufeff" + delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "title": "Survey, spring; final\n\n" + CLEAN,
    "title from Excel": "Survey,\n,\n" + CLEAN,
    "sep line": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,\n  \n"),
    "header's spelling": delimited([(" Text ", "LABEL"), *ROWS]),
    "trailing spaces": CLEAN.replace("\n", " \xa0\n"),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "decomposed": normalize("NFD", CLEAN),
    "no last line feed": CLEAN.rstrip(),
    "two files joined": delimited([HEADER, *ROWS[:2]]) + "\ufeff" + delimited([HEADER, *ROWS[2:]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_reads_as_the_clean_one(tmp_path, form):
    assert read(write(tmp_path / "a.csv", SAVED[form])) == ROWS


cells = (st.text('ab가 ,;\t"', max_size=8) | st.text('a "\n', max_size=8)).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(cells, st.sampled_from("01")), min_size=1), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter):
    path = write(tmp_path_factory.mktemp("csv") / "a.csv", delimited([HEADER, *rows], delimiter=delimiter))
    assert read(path) == rows


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "texts",
    [
        ['"never closed', "b", "c"],
        ['"one', "b", '"two', "d"],
        ['"opens', "b", 'closes"', "d"],
        ['"opens', "b", "c", 'closes"', "e"],
        ['a"'] * 3 + ['"b'] * 3,
        ['"Hi" he said', 'a 5" nail', "c"],
    ],
)
def test_a_stray_quotation_mark_swallows_no_rows(tmp_path, delimiter, texts):
    rows = [(text, str(i)) for i, text in enumerate(texts)]
    assert read(write(tmp_path / "a.txt", "\n".join(map(delimiter.join, [HEADER, *rows])))) == rows


def test_stray_marks_around_a_row_with_no_label(tmp_path):
    examples = read_examples("classification", write(tmp_path / "a.csv", 'text,label\n"a,0\nb\nc,1\nd",0\n'))
    assert rows_of(examples) == [('"a', "0"), ("c", "1"), ('d"', "0")]
    assert examples.skipped == {"with no label": 1}


def test_marks_that_reopen_on_every_line(tmp_path):
    assert read(write(tmp_path / "a.csv", "text,label\n" + 'a","b\n' * 200 + 'c",d'))[:150] == [('a"', '"b')] * 150


def test_a_file_that_quotes_well_is_trusted_over_three_lines(tmp_path):
    rows = [("Yes, sir", "0"), ("설,추석\n재미,감동\n최고", "1")]
    assert read(write(tmp_path / "a.csv", delimited([HEADER, *rows]))) == rows


def test_stray_marks_on_neighbouring_rows(tmp_path, caplog):
    path = write(tmp_path / "a.csv", 'text,label\n"I came.,0\nI saw.",1\nc,0\n')
    assert read(path) == [('"I came.', "0"), ('I saw."', "1"), ("c", "0")]
    assert "not as one quoted cell" in caplog.text


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "text", ["Well, one\n\nand two", "Dear Tom,\nno", "1,000원\n비싸요", "싫어;\n정말", "a,b\nc\nd"]
)
def test_a_quoted_cell_may_span_lines(tmp_path, delimiter, text):
    rows = [(text, "0"), ("b", "1")]
    content = delimited([HEADER, *rows], delimiter=delimiter).replace("\n", "\r\n")
    assert read(write(tmp_path / "a.csv", content)) == rows


@pytest.mark.parametrize("plain_rows", [3, LOOKAHEAD_LINES + 1])
def test_an_unquoted_corpus_keeps_the_marks_around_a_whole_cell(tmp_path, plain_rows):
    rows = [("Go.", "Geh.")] * plain_rows + [('"Why?"', '"Warum?"'), ('"No, Tom."', "Nein, Tom.")]
    path = write(tmp_path / "deu.txt", "\n".join(map("\t".join, rows)))
    assert read(path, "translation", header=False) == rows


def test_excel_quotes_tab_separated_cells_that_have_a_comma(tmp_path):
    path = write(tmp_path / "a.txt", 'text\tlabel\r\n"네, 좋아요"\t0\r\nb\t1\r\nc\t1\r\n', "utf-16")
    assert read(path, encoding="utf-16") == [("네, 좋아요", "0"), ("b", "1"), ("c", "1")]


def test_commas_in_every_row_do_not_outvote_tabs(tmp_path):
    path = write(tmp_path / "a.tsv", "7\t좋다\t1,2,3,4\n8\t싫다\t0,5,6,7\n")
    rows = read(path, header=False, text_columns=2, label_column=3, label_separator=",")
    assert rows == [("좋다", ["1", "2", "3", "4"]), ("싫다", ["0", "5", "6", "7"])]
