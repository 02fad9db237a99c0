import pytest
from hypothesis import given, strategies

from hf_vanilla_transformer.text.sentences import split_evenly, split_lines, split_paragraphs, split_sentences
from hf_vanilla_transformer.text.style import SourceStyle


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("de", "Ich bin müde. |Der Zug ist spät.\xa0|Wir haben Hunger.\u200b |Gut."),
        ("de-AT", "Dr. Müller kommt am 3. Mai, z.B. mit ca. 5 Leuten. |Das kostet 3.50 Euro."),
        ("de", "ich bin müde. |der zug ist spät"),
        ("de", "Wer kommt? |niemand! |5 Leute fehlen. |das ist schade."),
        ("de", "Er sagte: „Ich bin müde. |Geh weg.“ |Dann ging er."),
        ("de", "„Wo bist du?“, fragte er."),
        ("en", 'He said "hello. |I am tired. |Good.'),
        (None, "See https://a.org/b.C?d=E!F now. 😀 |Mr. Lee wrote to Ann.Kim@b.org."),
        ("ko", '톰은 "잘 가."라고 말했다. |회의는 2026. 12. 26. |좋아요.|또 봐요'),
        ("zh", "我很累。|火车晚点了。|好！"),
    ],
)
def test_sentences_end_where_a_reader_ends_them(language, marked):
    assert split_sentences(marked.replace("|", ""), language) == marked.split("|")


@given(strategies.lists(strategies.sampled_from([*'Ab가.!? \n\r\t"(😀1', "a.de ", "\r\n", "\u200b"])).map("".join))
def test_the_pieces_join_up_to_the_text(text):
    for pieces in (split_lines(text), split_paragraphs(text), split_sentences(text, "de"), split_evenly(text, 6)):
        assert "".join(pieces) == text


def test_only_a_blank_line_ends_a_paragraph():
    assert split_paragraphs("a\r\nb\r\n \r\nc\nd") == ["a\r\nb", "\r\n \r\n", "c\nd"]


def test_a_long_sentence_is_cut_at_commas_and_spaces_but_not_inside_a_link():
    pieces = split_evenly("one two, three four five https://example.org/a/long/path six", 16)
    assert [piece.strip() for piece in pieces] == [
        "one two,",
        "three four five",
        "https://example.org/a/long/path",
        "six",
    ]


@pytest.mark.parametrize(
    ("make", "prose", "single", "case"),
    [
        (lambda n: f"Tom has {n} apples.", True, True, "mixed"),
        (lambda n: f"톰은 사과가 {n}개 있어요.", True, True, None),
        (lambda n: "a man sits on a bench .", True, True, "lower"),
        (lambda n: f"so w{chr(97 + n % 26)}{chr(97 + n // 26)} said hi", True, True, "lower"),
        (lambda n: "It rains. We stay at home. Tom reads.", True, False, "mixed"),
        (lambda n: str(n), False, False, None),
        (lambda n: f"{n % 28}. März {1900 + n}", False, False, "mixed"),
        (lambda n: "Wednesday, the third of March", False, False, "mixed"),
        (lambda n: "two hundred seven", False, False, "lower"),
        (lambda n: f"w{chr(97 + n % 26)}{chr(97 + n // 26)}", False, False, "lower"),
    ],
    ids="english korean tokenised chat paragraphs digits dates spelt-dates number-words words".split(),
)
def test_a_corpus_is_recognised(make, prose, single, case):
    style = SourceStyle.of([make(number) for number in range(500)], None)
    assert (style.prose, style.single_sentences, style.case) == (prose, single, case)
