"""Redraws the pictures in docs/images. It needs the test extra, and `chromium` with a Korean font.

python scripts/draw_doc_images.py ENGLISH_GERMAN_TRANSLATOR KOREAN_REVIEW_CLASSIFIER
"""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from hf_vanilla_transformer import attention_maps, explain, positional_encoding_figure

FOLDER = Path(__file__).parents[1] / "docs" / "images"
SENTENCE = "a man who wears a red hat is playing with a small dog ."
REVIEW = "배우들 연기는 좋았는데 이야기가 너무 지루해서 시간이 아까웠다"


def save_small(name: str, png: bytes) -> None:
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE).save(
        FOLDER / name, optimize=True
    )


def screenshot(html: str) -> bytes:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 500}, device_scale_factor=1.5)
        page.set_content(html)
        return page.screenshot(full_page=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("translator")
    parser.add_argument("classifier")
    arguments = parser.parse_args()

    maps = attention_maps(arguments.translator, SENTENCE)
    save_small("attention-page.png", screenshot(maps.html()))
    for name, figure in {
        "cross-attention.png": maps.figure("cross", -1, "mean"),
        "encoder-heads.png": maps.figure("encoder", 0),
        "decoder-mask.png": maps.figure("decoder", 0, "mean"),
        "positional-encoding.png": positional_encoding_figure(),
        "explanation.png": explain(arguments.classifier, REVIEW, method="both").figure(),
    }.items():
        save_small(name, figure.to_bytes("png"))


if __name__ == "__main__":
    main()
