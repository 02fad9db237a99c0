"""The text layer around a search that is a plain function of the sentence, so that its own work shows."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from hf_vanilla_transformer import UserError, train_tokenizer
from hf_vanilla_transformer.text.layer import Hypothesis, TextTranslator
from hf_vanilla_transformer.text.locales import LanguagePair
from hf_vanilla_transformer.text.names import learnt_words
from hf_vanilla_transformer.text.spans import PLACEHOLDER
from hf_vanilla_transformer.text.style import SourceStyle
from hf_vanilla_transformer.text.words import Words

CORPUS = ["Der Hund ist sehr müde.", "Das ist der Park, sagt Tom.", "The park is big.", "톰은 친구를 만났다."] * 50
ROBUST = SourceStyle(prose=True, single_sentences=True, case="mixed", placeholders=True, longest=60, usual_length=30)
PLAIN = replace(ROBUST, placeholders=False)
TOKENIZER = train_tokenizer(CORPUS, 400)


def run(text, style=ROBUST, model=lambda source: f"‹{source}›", score=None, **options):
    """The translation, and the sources that the model got."""
    seen = []

    def search(sources):
        seen.extend(texts := TOKENIZER.batch_decode(sources, skip_special_tokens=True))
        return [[Hypothesis(model(source))] for source in texts]

    engine = SimpleNamespace(  # It finds every token as likely as any other.
        search=search,
        encode_targets=lambda texts: TOKENIZER(texts)["input_ids"],
        score=score or (lambda sources, targets: [[-1.0] * len(target) for target in targets]),
    )
    translator = TextTranslator(tokenizer=TOKENIZER, engine=engine, style=style, **{"token_limit": 500} | options)
    return translator.translate([text])[0][0].text, seen


def test_spacing_line_breaks_bullets_and_quotes_pass_by_the_model():
    text = " Eins\xa0zwei.  Drei!\t😀\r\n\r\n- Vier\n2. **Fünf**\n---\n„Sechs. Sieben.“\u2028"
    translation, sources = run(text, replace(ROBUST, placeholders=False), lambda source: source.upper())
    assert sources == ["Eins zwei.", "Drei!", "Vier", "Fünf", "Sechs.", "Sieben."]
    assert translation == text.upper().replace("\xa0", " ")


def test_sentences_without_a_space_between_them_get_one_only_in_a_script_that_has_spaces():
    assert run("我很累。好！", model=lambda source: "Yes.")[0] == "Yes. Yes."
    assert run("我很累。好！", model=lambda source: "はい。")[0] == "はい。はい。"


@pytest.mark.parametrize("text", ["42", "...", "-", " ", "", "\u200b", "3,50 €", "https://a.de/b", "👍🏽 !!", "\n\t"])
def test_prose_returns_what_has_no_words_as_it_came(text):
    assert run(text) == (text, [])


@pytest.mark.parametrize(
    ("style", "split", "sources"),
    [
        (ROBUST, None, ["Eins.", "Zwei.", "Drei."]),
        (ROBUST, False, ["Eins. Zwei. Drei."]),
        (replace(ROBUST, single_sentences=False), None, ["Eins. Zwei.", "Drei."]),
        (replace(ROBUST, single_sentences=False), True, ["Eins.", "Zwei.", "Drei."]),
        (SourceStyle(), None, ["Eins. Zwei. Drei."]),
        (None, None, ["Eins. Zwei. Drei."]),
        (None, True, ["Eins.", "Zwei.", "Drei."]),
    ],
)
def test_the_style_decides_on_splitting_unless_told(style, split, sources, caplog):
    assert run("Eins. Zwei.\n\nDrei.", style, split=split)[1] == sources
    assert ("several sentences" in caplog.text) == (style is None and split is None)


@pytest.mark.parametrize("style", [SourceStyle(), None])
def test_a_model_of_other_things_gets_its_text_cleaned_and_no_more(style, caplog):
    assert run("\t12.\xa03. 2026\u200b\r\n", style) == ("‹12. 3. 2026›", ["12. 3. 2026"])
    assert run("- ABC 😀", style)[1] == ["- ABC 😀"]
    assert not caplog.text


@pytest.mark.parametrize(
    "marked",
    [
        "Siehe |https://a.de/x_(y)?q=1&r=%20#z|.",
        "(Siehe |www.a.de/b|), bitte",
        "|https://example.com|에서 보세요",
        "|https://ko.wikipedia.org/wiki/서울| 보세요",
        "|kim.a+b@mail.co.kr|로 보내",
        "An |jürgen@bücher.de|!",
        "Auf |example.com/a|, z.B. heute",
        "So|👨\u200d👩\u200d👧🇰🇷|gut",
        "Nummer |1\ufe0f\u20e3| bei 20 °C",
    ],
)
def test_a_span_ends_where_a_reader_ends_it(marked):
    before, span, after = marked.split("|")
    translation, sources = run(before + span + after, replace(ROBUST, case=None), str)
    assert translation == before + span + after
    assert [word for word in re.findall(r"[^\W\d]{2,}", f"{before} {after}") if word not in " ".join(sources)] == []
    assert not any(word in " ".join(sources) for word in re.findall(r"\w{2,}|[^\w .:/,()?=&%#+@]", span))


def test_spans_follow_their_placeholders_however_many_there_are():
    assert (
        run("a@b.de schreibt c@d.de", model=lambda source: " ".join(source.split()[::-1]))[0]
        == "c@d.de schreibt a@b.de"
    )
    assert run("An a@b.de heute", model=lambda source: "To \ue003 today")[0] == "To a@b.de today"
    many = " Und ".join(f"www.{letter}.de" for letter in "abcdefghi") + " Und \ue001 Hund"
    assert run(many, replace(ROBUST, longest=600), model=str)[0] == many


@pytest.mark.parametrize("style", [ROBUST, PLAIN])
@pytest.mark.parametrize("model", [lambda source: "Look.", lambda source: f"{source[:12]} {source[:12]}"])
def test_a_span_comes_out_once_whatever_the_model_does(style, model):
    translation, _ = run("Siehe https://a.de/b und 🎉 dort.", style, model)
    assert (translation.count("https://a.de/b"), translation.count("🎉")) == (1, 1)
    assert not PLACEHOLDER.search(translation)


@pytest.mark.parametrize("style", [ROBUST, PLAIN])
@pytest.mark.parametrize("number", ["42", "19,99 €", "-5", "3 und 3"])
@pytest.mark.parametrize("change", ["7", r"\g<0>2"])
def test_a_number_that_the_model_changes_comes_back(style, number, change, caplog):
    text = f"Es sind {number} am Tag."
    assert run(text, style, lambda source: re.sub(r"-?\d+", change, source))[0] == text
    assert not caplog.text


def test_a_number_that_the_model_leaves_out_gets_a_warning(caplog):
    assert "19,99 €" in run("Es kostet 19,99 € am Tag.", model=lambda source: "It is cheap.")[0]
    assert "Text 1 has a number or a name that the model left out. Check the place of 19,99 €." in caplog.text


@pytest.mark.parametrize(
    ("languages", "source", "expected"),
    [
        ("de en", "mit 1.299,50 €, 3,5 und 1,5-2,5 kg oder 1 000,5", "mit 1,299.50 €, 3.5 und 1.5-2.5 kg oder 1 000.5"),
        ("deu eng", "hoch 2.962 Meter", "hoch 2,962 Meter"),
        ("en de", "at $1,299.50 or 3.5 million", "at $1.299,50 or 3,5 million"),
        ("en fr", "at 1,299.5 m", "at 1\u202f299,5 m"),
        ("de ko", "mit 12.000,5", "mit 12,000.5"),
        ("de en", "am 24.12.2025 um 14.30, Version 1.200 und § 3.100 auf 192.168.100.200 mit 1,2,3", None),
        ("en de", "see section 2.1 on Python 3.11, v2.5 or 1.2.3 from 12/25/2025", None),
        ("en de", "2.1 Results", None),
        ("de xx", "mit 3,5", None),
    ],
)
def test_numbers_take_the_targets_separators_and_labels_do_not(languages, source, expected):
    style = replace(ROBUST, case=None, longest=600)
    assert run(source, style, str, languages=LanguagePair(*languages.split()))[0] == (expected or source)


@pytest.mark.parametrize(
    "expected",
    """Kim은 Anna는 Paul이 Sue가 Jack을 Mary를 John과 Lisa와 Berlin으로 Seoul로 Paris로 Jane이랑 3을 2를 10이 7로 6으로
    5km를 3kg을 20%가 $10는 HTML은 a@b.com으로 IBM과""".split(),
)
def test_a_korean_particle_agrees_with_what_stands_before_it(expected):
    word, particle = re.fullmatch("(.*?)([가-힣]+)", expected).groups()
    [forms] = [
        pair.split() for pair in ["은 는", "이 가", "을 를", "과 와", "으로 로", "이랑 랑"] if particle in pair.split()
    ]
    for form in forms:
        assert (
            run(f"see {word}", replace(ROBUST, case=None), lambda source, form=form: f"{source[4:]}{form} 봐")[0]
            == f"{expected} 봐"
        )


@pytest.mark.parametrize(
    ("text", "source", "translation"),
    [
        ("DER HUND IST MÜDE.", "Der Hund ist müde.", "THE DOG."),
        ("DER HUND www.a.de/b", "Der Hund \ue000", "THE DOG www.a.de/b"),
        ("der hund ist müde", "Der Hund ist müde", "The dog."),
        ("Der Hund ist SEHR müde, sagt die NASA,", "Der Hund ist sehr müde, sagt die NASA", "The dog,"),
        ("BTS를 만났다.", "BTS를 만났다.", "The dog"),
    ],
)
def test_the_model_gets_the_case_that_it_knows(text, source, translation):
    found, sources = run(text, model=lambda source: "The dog. NASA BTS" if "S" in source else "The dog.")
    assert (found.replace(". NASA BTS", ""), sources) == (translation, [source])


def test_a_rare_word_that_the_model_does_not_copy_becomes_a_placeholder():
    def copies_only_what_it_knows(source):
        return re.sub("Minjun|Kim|민수|민준|박지훈|Siobhan Okonkwo|박민준", "Xyz Xyz", source)

    text = "Der Hund ist Minjun Kim.\n톰은 민수를 만났다.\nSiobhan Okonkwo\n박민준\n민준 씨에게,\n박지훈 드림"
    translation, sources = run(text, model=copies_only_what_it_knows)
    assert translation == text
    assert sources[6:] == ["Der Hund ist \ue000.", "톰은 \ue000를 만났다.", "\ue000 씨에게", "\ue000 드림"]


def test_a_rare_korean_noun_is_no_name():
    assert run("톰은 계란을 만났다.", model=lambda source: "Tom met eggs.") == (
        "Tom met eggs.",
        ["톰은 계란을 만났다."],
    )


def sure_of(word):
    """The scores of a model that is sure of its translation, as long as it sees the word."""

    def score(sources, targets):
        sees = (word in TOKENIZER.decode(source) for source in sources)
        return [[-0.01 if is_seen else -5.0] * len(target) for is_seen, target in zip(sees, targets, strict=True)]

    return score


@pytest.mark.parametrize(
    ("word", "is_name"), [("오두막", False), ("월드컵", False), ("컴퓨터", False), ("서연", True), ("박지훈", True)]
)
def test_a_sure_translation_of_a_korean_word_stands_unless_it_has_a_names_form(word, is_name):
    text = f"{word}에 간다."
    translation, _ = run(text, model=lambda source: source.replace(word, "Tom"), score=sure_of(word))
    assert translation == (text if is_name else "Tom에 간다.")


def test_a_language_tag_and_a_prefix_go_before_every_sentence():
    assert run(">>fra<< Eins. Zwei.", prefix="go: ")[1] == ["go: >>fra<< Eins.", "go: >>fra<< Zwei."]


def test_no_source_is_far_longer_than_in_training_and_no_word_is_lost(caplog):
    text = "Der Hund ist sehr müde und " * 600 + "Tom"
    translation, sources = run(text, replace(ROBUST, case=None), str)
    assert translation == text
    assert max(map(len, sources)) <= 30
    assert f"{len(text):,} characters in one sentence, and the longest source in training had 60" in caplog.text
    with pytest.raises(UserError, match=r"Text 1 has \d+ tokens in one piece, and the model's limit is 500"):
        run(text, split=False)


@pytest.mark.parametrize(("rows", "expected"), [(5, "Am Freitag kommt er."), (6, "Am Saturn kommt er.")])
def test_a_spelt_out_word_of_six_training_rows_is_no_name(rows, expected):
    sources = [f"Bis Freitag, {number}!" for number in range(rows)] + ["Bis Freitag, 0!"] * 9
    style = replace(ROBUST, learnt_words=" ".join(learnt_words(sources, Words(TOKENIZER), 6)))
    model, score = lambda text: text.replace("Freitag", "Saturn"), sure_of("Freitag")
    assert run("Am Freitag kommt er.", style, model, score)[0] == expected
