"""The page that `serve` shows. One event fills in every box, so an answer never stands over another text's picture."""

import copy
import html
import json
import threading
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import gradio as gr

from ..data.columns import Columns
from ..errors import UserError
from ..fields import has_both_directions, is_multi_label, label_names, threshold_of
from ..inference.classify import classify
from ..storage.loaded_model import LoadedModel
from ..text.cleaning import clean
from . import output
from .attribution import is_quick
from .explanation import UNFAMILIAR, explanation_of, is_unfamiliar
from .forward import CAPTIONS, MAX_TOKENS, all_heads, switched_off
from .maps import maps_of, translation_of
from .sheets import ACCEPTED, MAX_MEGABYTES, answer_sheet

MAX_CHARACTERS = 2000  # One visitor's text must not keep the others waiting for long.
LIMIT = f"Up to {MAX_CHARACTERS:,} characters. Shift+Enter sends it."
SHOWN_LABELS = 5
NARROWEST = 320  # Pixels. On a phone, boxes stand one above the other.
CSS = output.render("serve.css")
DROP = (
    f'<label id="drop"><input type="file" accept="{",".join(ACCEPTED)}">Drop a table here, or click to choose one'
    f"<small>Excel, CSV or one text a line, up to {MAX_MEGABYTES} MB. You get it back with the answers, and no copy is "
    "kept.</small><output></output></label>"
)
ENCODINGS = {"UTF-8": "utf-8", "Korean (cp949)": "cp949", "Western (cp1252)": "cp1252", "Unicode (utf-16)": "utf-16"}
TOGGLE = "off => [off.includes(switchedHead) ? off.filter(head => head !== switchedHead) : [...off, switchedHead]]"
WAITING = "<p>Answering… Thousands of rows can take a few minutes. Keep this tab open.</p>"
_model_lock = threading.Lock()  # Switching heads off changes the model for a while, so one request runs at a time.


def web_app(loaded: LoadedModel) -> Any:
    name = PurePath(loaded.model.name_or_path).name or "Transformer"
    with gr.Blocks(title=name, analytics_enabled=False) as app:
        gr.HTML(f"<h1>{html.escape(name)}</h1>")
        (_translator if loaded.task == "translation" else _classifier)(loaded)
    return app


def theme() -> Any:
    """With no fonts to fetch, and hints that are not too faint to read."""
    base = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    return base.set(body_text_color_subdued="*neutral_600", body_text_color_subdued_dark="*neutral_300")


def _translator(loaded: LoadedModel) -> None:
    codes, has_both = loaded.config.languages or (), has_both_directions(loaded.config)
    languages = (" ↔ " if has_both else " → ").join(codes)
    with gr.Row():
        text = gr.Textbox(label="Text", info=LIMIT, lines=4, autofocus=True, min_width=NARROWEST)
        translation = gr.Textbox(label="Translation", info=languages, lines=4, min_width=NARROWEST)
    button = gr.Button("Translate", variant="primary")
    choices = [("The other language, by the text's script", ""), *((code, code) for code in codes)]
    menus = [gr.Dropdown(choices, value="", label="Into", filterable=False)] if has_both else []

    def translate(texts: list[str], off: list[str], to: str = "") -> tuple[Any, ...]:
        answer = translation_of(loaded, text := _checked(texts[0]), to=to or None)
        picture = _picture(lambda: output.sandboxed(maps_of(loaded, text, answer).html(off=off), "Attention"))
        return answer.hypotheses[0].text, _notes(*(f"The text {warning}" for warning in answer.warnings)), picture

    _connect(loaded, translate, button, [text], menus, [translation])
    _sheets(loaded, menus)


def _classifier(loaded: LoadedModel) -> None:
    config = loaded.config
    threshold = f"the threshold of {threshold_of(config):.3g}"
    with gr.Row():
        with gr.Column(min_width=NARROWEST):
            names = ("Text", "Second text") if config.text_pairs else ("Text",)
            texts = [gr.Textbox(label=name, info=LIMIT, lines=4) for name in names]
            button = gr.Button("Classify", variant="primary")
        with gr.Column(min_width=NARROWEST):
            rule = f"Every label that reaches {threshold}." if is_multi_label(config) else None
            answer = gr.Textbox(label="Prediction", info=rule)
            scores = gr.Label(label="Probabilities", show_heading=False)
    choices = [("The most probable", ""), *((name, name) for name in label_names(config))]
    menu = gr.Dropdown(choices, value="", label="The words behind the label", filterable=False)

    def predict(texts: list[str], off: list[str], label: str = "") -> tuple[Any, ...]:
        text, pair, *_ = *map(_checked, texts), None
        (found,) = classify(loaded, [text if pair is None else (text, pair)])
        assert found is not None
        ranked = sorted(found.scores, key=found.scores.__getitem__, reverse=True)
        shown = {name: found.scores[name] for name in ranked[: max(SHOWN_LABELS, len(found.chosen))]}
        limit = None if is_quick(config) else MAX_TOKENS
        picture = _picture(lambda: explanation_of(loaded, text, pair, label or None, "gradients", limit)._repr_html_())
        notes = _notes(*[UNFAMILIAR] * is_unfamiliar(config, found))
        return ", ".join(found.chosen) or f"No label reaches {threshold}.", shown, notes, picture

    _connect(loaded, predict, button, texts, [menu], [answer, scores])
    _sheets(loaded, [])


def _connect(
    loaded: LoadedModel, run: Callable[..., Any], button: Any, texts: list[Any], menus: list[Any], answers: list[Any]
) -> None:
    """Adds what both tasks have, and the events. `run` fills in the `answers`, the notes and the picture.

    All that an event needs comes from the browser, so an open tab goes on working after the server restarts.
    """
    heads = {" ".join(map(str, head)): head for head in all_heads(loaded)}  # By the attention page's names for them.
    choices = [
        (f"{CAPTIONS[kind][0]}: layer {layer}, head {head}", name) for name, (kind, layer, head) in heads.items()
    ]
    notes = gr.Textbox(label="Notes", visible=False)
    off = gr.Dropdown(choices, value=[], multiselect=True, label="Heads switched off")
    page = gr.HTML(padding=False, js_on_load=output.render("switch.js"))
    outputs = [*answers, notes, page]

    def for_visitor(values: dict[Any, Any]) -> tuple[Any, ...]:
        try:
            with _model_lock, switched_off(loaded, [heads[name] for name in values[off]]):
                return run([values[box] for box in texts], values[off], *(values[menu] for menu in menus))
        except UserError as error:
            return *[None] * len(answers), _notes(str(error)), ""

    def for_program(text: str, pair: str | None = None) -> tuple[Any, ...]:
        try:
            with _model_lock:
                return run([text, pair][: len(texts)], [])
        except UserError as error:  # Gradio shows a message as HTML.
            raise gr.Error(html.escape(str(error)), print_exception=False) from error

    # While one request runs, the newest of those that follow waits for it.
    events = [button.click, *(text.submit for text in texts), *(menu.change for menu in (*menus, off))]
    gr.on(events, for_visitor, {*texts, *menus, off}, outputs, trigger_mode="always_last", api_visibility="private")
    page.select(None, off, off, js=TOGGLE, api_visibility="private")
    gr.Button(visible=False).click(for_program, texts, outputs, api_name=button.value.lower())


def _sheets(loaded: LoadedModel, menus: list[Any]) -> None:
    """The file goes from the browser's memory into a request, and its answers come back as a link that holds them."""
    script = output.render("drop.js", most_bytes=MAX_MEGABYTES * 2**20)
    drop, file = gr.HTML(DROP, padding=False, js_on_load=script), gr.Textbox(visible=False)
    answers = gr.HTML(padding=False)
    with gr.Accordion("How to read the table", open=False) as settings:
        fields: list[Any] = [
            gr.Textbox(label="Column", info="The one with the texts.", placeholder="As in training"),
            gr.Textbox(label="Sheet", info="Of a workbook.", placeholder="The first that fits"),
            gr.Dropdown([*ENCODINGS.items()], label="Encoding", info="Of a CSV or text file.", filterable=False),
        ]
        again = gr.Button("Try again")
    keyword = "source_column" if loaded.task == "translation" else "text_columns"

    def answer(file: str, column: str, sheet: str, encoding: str, to: str = "") -> tuple[Any, ...]:
        try:
            if not file:
                raise UserError("Choose a table first.")
            chosen: dict[str, Any] = {keyword: column, "sheet": sheet, "encoding": encoding}
            columns = Columns(**{name: value.strip() for name, value in chosen.items() if value and value.strip()})
            with _model_lock:
                twin = _twin(loaded)
            sent = json.loads(file)
            found = answer_sheet(twin, sent["name"], sent["content"], columns, to or None)
            # The next file may be in another encoding, and cp1252 would garble it without complaint.
            return output.render("sheet.html", error=None, sheet=found), gr.skip(), "utf-8"
        except UserError as error:
            is_mended_there = any(f"“{field.label}”" in str(error) for field in fields)
            opened = gr.update(open=True) if is_mended_there else gr.skip()
            return output.render("sheet.html", error=str(error)), opened, gr.skip()

    # The browser takes the old link away at once, so that it never stands under another file's name.
    events = [drop.upload, again.click, fields[0].submit, fields[1].submit]
    gr.on(events, None, None, answers, js=f"() => {json.dumps(WAITING)}", api_visibility="private")
    gr.on(
        events,
        answer,
        [file, *fields, *menus],
        [answers, settings, fields[2]],
        js="(_, ...fields) => [window.droppedSheet ?? '', ...fields]",
        trigger_mode="always_last",
        show_progress="hidden",
        api_visibility="private",
    )


def _twin(loaded: LoadedModel) -> LoadedModel:
    """It shares only the weights. So a table keeps nobody waiting who types, and loses no head that they switch off."""
    weights = [*loaded.model.parameters(), *loaded.model.buffers()]
    return copy.deepcopy(loaded, {id(weight): weight for weight in weights})


def _notes(*lines: str) -> Any:
    return gr.update(value="\n".join(lines), visible=bool(lines))


def _picture(draw: Callable[[], str]) -> str:
    """A text that is too long to draw still gets its answer."""
    try:
        return draw()
    except UserError as error:
        cause, *_ = str(error).split(". ")  # The remedy that follows is for a programmer.
        return f"<p>No picture. {html.escape(cause)}.</p>"


def _checked(text: object) -> str:
    if isinstance(text, str) and len(text) > MAX_CHARACTERS:
        raise UserError(f"The text has {len(text):,} characters, and this page takes {MAX_CHARACTERS:,}. Shorten it.")
    if not isinstance(text, str) or not clean(text):
        raise UserError("Type a text first.")
    return text
