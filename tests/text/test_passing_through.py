"""Whatever is not a word comes out exactly once, and no stand-in ever does: with real models, on every way in."""

import re
import runpy
import textwrap
from pathlib import Path
from random import Random
from xml.dom.minidom import parseString
from xml.parsers.expat import ExpatError

import pytest
import torch
from transformers import pipeline

from hf_vanilla_transformer import (
    VanillaTransformerConfig,
    VanillaTransformerForConditionalGeneration,
    export_model,
    hypotheses,
    load,
    translate,
)

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "model_cards" / "tatoeba-de-en"
SENTENCES = [
    "Ich kaufe heute Brot und Butter",
    "Der Hund schläft im Garten",
    "Warum liest du das Buch nicht",
    "Wir haben gestern einen Film gesehen",
    "DAS WETTER IST SCHÖN",
    "bitte mach die tür zu",
]
SPANS = """& § ½ → ∞ © 😀 👨‍👩‍👧 🇰🇷 \ue002 \U000f0001 %d %1$s %(n)s {name} {{count}} ${HOME} `x=1` &nbsp; @anna_k
https://a.org/x_(y)?q=1 anna.k@b.de plan.pdf A380 4711 58203 17:45 24.12.2025 1.2.3 250ml
안녕하세요 Привет 東京 <img/>""".split()
MARKUP = [("<b>", "</b>"), ('<a href="u?a=1.">', "</a>"), ("**", "**"), ("~~", "~~"), ("[", "](https://c.org/d)")]
OURS = re.compile("[\ue000-\uf8ff\U000f0000-\U0010ffff\ufffd]")


def mixture(seed):
    draw, sentences = Random(seed), []
    spans, markup = draw.sample(SPANS, 8), draw.sample(MARKUP, len(MARKUP))
    for _ in range(draw.randint(1, 2)):
        words = draw.choice(SENTENCES).split()
        for _ in range(draw.randint(0, 4)):
            words.insert(draw.randint(0, len(words)), spans.pop())
        edges = sorted(draw.choices(range(len(words)), k=4))
        for first, last in [(edges[1], edges[2]), (edges[0], edges[3])][: draw.randint(0, 2)]:  # One inside the other.
            opening, closing = markup.pop()
            words[first] = opening + words[first]
            words[last] += closing
        sentences.append(" ".join(words) + draw.choice([".", "?", "!", " (ein Geschenk)."]))
    return draw.choice([" ", "\n\n", "\n- "]).join(sentences)


def faults(source, translation):
    things = {*SPANS, *(mark for pair in MARKUP for mark in pair), "(", ")"}
    found = [each for each in things if each in source and translation.count(each) != source.count(each)]
    if sorted(OURS.findall(translation)) != sorted(OURS.findall(source)):
        found.append("a stand-in")
    tags = re.findall(r"</?[ab]\b", translation)
    try:
        parseString("<all>" + "".join(f"{tag}>" for tag in tags if f"{tag[-1]}>" in source) + "</all>")
    except ExpatError:
        found.append("crossed tags")
    return found


def assert_all_passes(run, seeds):
    sources = [mixture(seed) for seed in seeds]
    pairs = zip(sources, run(sources), strict=True)
    outputs = [(source, text) for source, texts in pairs for text in ([texts] if isinstance(texts, str) else texts)]
    assert [(source, text, found) for source, text in outputs if (found := faults(source, text))] == []


@pytest.fixture(scope="module")
def shipped():
    return load(SHIPPED, device="cpu")


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return export_model(SHIPPED, tmp_path_factory.mktemp("passing") / "export")


def test_through_every_search(shipped):
    def three_best(texts, **options):
        return [[each.text for each in row] for row in hypotheses(shipped, texts, n_best=3, **options)]

    assert_all_passes(lambda texts: translate(shipped, texts), range(60))
    assert_all_passes(three_best, range(60, 70))
    assert_all_passes(lambda texts: three_best(texts, sample=True, seed=0, top_p=1, temperature=1.2), range(70, 76))
    assert_all_passes(lambda texts: translate(shipped, texts, split=False, beams=1), range(76, 86))
    stock = pipeline("translation", shipped.model, tokenizer=shipped.tokenizer)
    assert_all_passes(lambda texts: [each["translation_text"] for each in stock(texts)], range(86, 96))


def test_through_an_export_and_its_own_program(export):
    assert_all_passes(lambda texts: translate(export, texts), range(100, 120))
    program = runpy.run_path(str(export / "translate.py"))["translate"]
    assert_all_passes(program, range(120, 130))
    assert program(["Ich habe <b>einen Hund</b> für 1.250 € gekauft."]) == ["I bought <b>a dog</b> for 1,250 €."]


@pytest.mark.parametrize("style", [{"placeholders": True}, {"placeholders": False}, None], ids=str)
def test_through_an_untrained_model(shipped, style):
    torch.manual_seed(0)
    size = dict(encoder_layers=1, decoder_layers=1, d_model=16, d_ff=16, num_attention_heads=2, init_std=1.0)
    saved = style and shipped.model.config.source_style | style
    config = VanillaTransformerConfig(vocab_size=len(shipped.tokenizer), source_style=saved, **size)
    model = VanillaTransformerForConditionalGeneration(config)
    model.generation_config.max_new_tokens = 12
    assert_all_passes(lambda texts: translate((model, shipped.tokenizer), texts, sample=True, seed=0), range(200, 215))


def test_a_model_without_placeholders_gets_numbers_in_their_place(shipped, monkeypatch):
    monkeypatch.setattr(shipped.model.config, "source_style", {"prose": True, "single_sentences": True})
    assert translate(shipped, ["Ich habe {count} Bücher."]) == ["I have {count} books."]
    assert_all_passes(lambda texts: translate(shipped, texts), range(300, 315))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Ich kaufe Brot & Butter.", "bread & butter"),
        ("Das Buch (ein Geschenk) ist gut.", "The book (a present) is good."),
        ("Lies bitte § 12.", "read § 12"),
        ("Ich nehme ½ Tasse Zucker.", "½ cup"),
        ("Ich brauche 200 ml Milch.", "need 200 ml"),
        ("Er fuhr 120 km/h.", "drove 120 km/h."),
        ("Der Berg ist 2.962 Meter hoch.", "2,962 meters"),
        ("Es wiegt 1,250 kg.", "weighs 1.250 kg."),
        ("1.299,50 €", "1,299.50 €"),
        ("Ich wohne im 3. Stock.", "the 3rd floor."),
        ("Ich habe <b>einen Hund</b> gekauft.", "I bought <b>a dog</b>."),
        ("Das ist **sehr wichtig** für mich.", "**very important** for me."),
        ("Hast du [das Buch](https://a.de/b_(c)) gelesen?", "read [the book](https://a.de/b_(c))?"),
        ("Ich habe `git add` vergessen.", "forgot `git add`."),
        ("%1$s hat %2$s ein Buch gegeben.", "%1$s gave %2$s a book."),
        ("Ich ﬁnde Ｔｏｍ nicht.", "find Tom."),
        ("Tom und/oder Maria kommen.", "Tom and/or Mary"),
        ("Ich mag Kartoffelsalat.", "potato salad"),
        ("Tom hat Grippe.", "flu"),
        ("Ich will mit Kowalczyk über John reden.", "to Kowalczyk about"),
        ("Herr Kowalczyk kennt Frau Özdemir.", "Kowalczyk knows"),
        ("Wir besuchen Kowalczyk-Nowak in Szczecin.", "Kowalczyk-Nowak"),
        ("Herr Özdemir kommt um 14:30 😀", "Özdemir is coming"),
        ("Kinder fahren in einem Kettenkarussell", "Children"),
        ("Schneider hat es sich selbst beigebracht.", "Schneider taught it himself."),
        ("| Ein Hund | Die Katze |\n|---|---|\n```\nHund\n```", "| A dog | The cat |\n|---|---|\n```\nHund\n```"),
    ],
)
def test_each_thing_stands_in_its_place(shipped, source, expected):
    assert expected in translate(shipped, [source])[0]


def test_a_phrase_beyond_the_model_is_left_as_it_is(shipped, caplog):
    closing = "Mit freundlichen Grüßen,\nAnna"
    assert translate(shipped, [closing, "Bis bald,"]) == [closing, "See you soon,"]
    assert "Text 1 has a phrase that the model cannot translate" in caplog.text


PARAGRAPH = (
    "Gestern bin ich mit meinem Bruder zum Bahnhof gegangen, weil wir unsere Mutter abholen wollten. Der Zug hatte "
    "leider eine Stunde Verspätung. Wir haben einen Kaffee getrunken und über das Wetter gesprochen."
)


def test_a_document_is_one_text_and_a_file_of_lines_is_not(shipped, command, tmp_path):
    wrapped = textwrap.fill(PARAGRAPH, 70).replace(
        " zum Bahnhof gegangen, weil wir\n", " zum Bahn-\nhof gegangen, weil wir "
    )
    (file := tmp_path / "letter.md").write_bytes(f"# Die Reise\n\n{wrapped}\n".replace("\n", "\r\n").encode())
    expected = "# {}\n\n{}\n".format(*translate(shipped, ["Die Reise", PARAGRAPH]))
    assert command("translate", SHIPPED, file, "--document").out == expected
    command("translate", SHIPPED, file, "--document", "--out", tmp_path / "out.md")
    assert (tmp_path / "out.md").read_text(encoding="utf-8") == expected
    assert (
        "is the input" in command("translate", SHIPPED, file, "--document", "--out", file, "--overwrite", status=1).err
    )
    assert command("translate", SHIPPED, file).out.count("\n") == 3 + wrapped.count("\n")


def test_bare_is_generate(shipped, export):
    texts = ["Herr Kowalczyk kauft Brot & Butter. Gut!", "DER  HUND 😀", "2.962"]
    generated = shipped.model.generate(**shipped.tokenizer(texts, padding=True, return_tensors="pt"))
    assert translate(shipped, texts, bare=True) == shipped.tokenizer.batch_decode(generated, skip_special_tokens=True)
    assert "😀" not in translate(export, texts, bare=True)[1]


def test_sampling_leaves_out_what_label_smoothing_put_in(shipped):
    def share_right(**options):
        return translate(shipped, ["Ich habe einen Hund."] * 40, sample=True, seed=0, **options).count("I have a dog.")

    assert share_right() >= 36 > 28 >= share_right(top_p=1)
