"""`serve`, on a port of this machine, through Gradio's client and a real Chromium."""

import copy
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import urlopen

import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError

from hf_vanilla_transformer import LoadedModel, UserError, classify, load, serve, translate

from .models import AWKWARD, untrained_classifier

SHIPPED = Path(__file__).parents[2] / "model_cards" / "tatoeba-de-en"
MARKUP = AWKWARD + " ${1+1} {{value}} **bold**"


@contextmanager
def served(model):
    app = serve(model, wait=False)
    try:
        yield app
    finally:
        app.close()


@pytest.fixture(scope="module")
def translator_app(tmp_path_factory):
    """In an environment that asks Gradio for all that it must not do."""
    wishes = {"SHARE": "True", "SERVER_NAME": "0.0.0.0", "ANALYTICS_ENABLED": "True", "ALLOWED_PATHS": str(SHIPPED)}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (wishes | {"TEMP_DIR": str(tmp_path_factory.mktemp("gradio"))}).items():
            patch.setenv(f"GRADIO_{name}", value)
        patch.setattr("gradio.networking.setup_tunnel", lambda *args, **kwargs: pytest.fail("A share link"))
        patch.setattr("gradio.analytics._do_analytics_request", lambda *args, **kwargs: pytest.fail("Analytics"))
        with served(SHIPPED) as app:
            yield app


@pytest.fixture
def open_app(browser):
    """The test fails if the page asks any other host for anything, or opens a dialog."""
    page, complaints = browser.new_page(), []

    def guard(route):
        if urlsplit(route.request.url).hostname == "127.0.0.1":
            return route.continue_()
        complaints.append(route.request.url)
        return route.abort()

    page.route("**/*", guard)
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    yield lambda app: page.goto(app.local_url) and page
    page.close()
    assert complaints == []


def pick(page, menu, option):
    page.get_by_label(menu).click()
    page.get_by_role("option", name=option).click()


def test_a_visitor_translates_and_picks_a_sentence(translator_app, open_app):
    from playwright.sync_api import expect

    page, text = open_app(translator_app), f"Ich heiße Minsu. Wo ist der Bahnhof?\n{MARKUP}"
    expect(page.get_by_text("Up to 2,000 characters")).to_be_visible()
    page.get_by_role("textbox", name="Text").fill(text)
    page.get_by_role("button", name="Translate").click()
    expect(page.get_by_role("textbox", name="Translation")).to_have_value(translate(SHIPPED, [text])[0], timeout=60_000)
    frame = page.frame_locator("iframe")
    expect(frame.locator("#source")).to_have_text("Ich heiße [Minsu].")
    pick(page, "Attention in the sentence", "Wo ist der Bahnhof?")
    expect(frame.locator("#answer")).to_have_text(translate(SHIPPED, ["Wo ist der Bahnhof?"])[0], timeout=30_000)
    expect(frame.locator("#heading")).to_contain_text("Cross attention")
    assert page.locator("img[src=x]").count() == 0

    page.get_by_role("textbox", name="Text").fill("a" * 2001)
    page.get_by_role("button", name="Translate").click()
    expect(page.get_by_text("has 2,001 characters")).to_be_visible(timeout=30_000)


def test_a_visitor_classifies_and_markup_stays_text(classifier, open_app):
    from playwright.sync_api import expect

    model = copy.deepcopy(classifier.model)
    model.config.id2label = {0: "<img src=x>", 1: "있음"}
    with served(loaded := LoadedModel("classification", model, classifier.tokenizer)) as app:
        page = open_app(app)
        page.get_by_role("textbox", name="Text").fill(MARKUP)
        page.get_by_role("button", name="Classify").click()
        expected = classify(loaded, [MARKUP])[0].label
        expect(page.get_by_role("textbox", name="Prediction")).to_have_value(expected, timeout=60_000)
        frame = page.frame_locator("iframe")
        expect(frame.locator("#gradients mark")).to_have_text(MARKUP.split())
        other = next(name for name in model.config.id2label.values() if name != expected)
        pick(page, "The words behind the label", other)
        expect(frame.locator("#prediction")).to_contain_text(expected, timeout=30_000)
        assert page.locator("img[src=x]").count() == 0


def test_thirty_requests_at_once_get_their_own_answers(translator_app):
    texts = [f"Ich habe {number} {noun}." for number in range(2, 12) for noun in ("Hunde", "Katzen", "Bücher")]
    client = Client(translator_app.local_url, verbose=False, analytics_enabled=False)
    with ThreadPoolExecutor(len(texts)) as pool:
        answers = list(pool.map(lambda text: client.predict(text, api_name="/translate")[0], texts))
    assert answers == translate(load(SHIPPED), texts)
    assert len(set(answers)) == 30
    with pytest.raises(AppError, match="Type a text"):
        client.predict(" ", api_name="/translate")


def test_it_is_private_and_serves_no_file(translator_app):
    app = translator_app
    assert (app.server.config.host, app.share_url, app.analytics_enabled) == ("127.0.0.1", None, False)
    (cached := Path(app.app.uploaded_file_dir) / "another app's upload.txt").write_text("secret")
    for file in (SHIPPED / "config.json", cached):
        with pytest.raises(HTTPError, match="403"):
            urlopen(f"{app.local_url}gradio_api/file={quote(str(file))}")


def test_pairs_several_labels_and_a_text_too_long_to_draw(tokenizer):
    settings = dict(num_labels=3, problem_type="multi_label_classification", text_pairs=True, threshold=1.0)
    with served(LoadedModel("classification", untrained_classifier(len(tokenizer), **settings), tokenizer)) as app:
        client = Client(app.local_url, verbose=False, analytics_enabled=False)
        labels, scores, _, picture = client.predict("one " * 300, "two", api_name="/classify")
    assert labels.startswith("No label reaches")
    assert len(scores["confidences"]) == 3
    assert "limit for drawing is 256" in picture


def test_a_port_in_use_is_named(command, classifier_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}. Choose a --port" in command("serve", classifier_folder, "--port", port, status=1).err
    with pytest.raises(UserError, match="from 1 to 65535"):
        serve(classifier_folder, port=70000)
