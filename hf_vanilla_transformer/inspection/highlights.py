"""An explanation as a figure: the text, with each word shaded by its score."""

import textwrap

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch

from ..data.writing.fonts import figure_style
from .figures import Figure, shortened
from .pages import METHOD_CAPTIONS, shade_of, shares
from .spelling import visible
from .word_scores import WordScores

COLOURS, MUTED = {"for": "#2f4fd0", "against": "#d2571e", "unsigned": "#666666"}, "#5b6275"
WIDTH, LINE, WORD_SIZE = 480, 42, 13  # All lengths are in points, and y runs downwards.
NOTE_LETTERS = 60  # To a line.


@figure_style()
def explanation_figure(explanation: WordScores) -> Figure:
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    ruler, font = RendererAgg(1, 1, dpi=72), FontProperties(size=WORD_SIZE)
    axes.text(0, 16, f"Label: {shortened(visible(explanation.label))}  ({explanation.probability:.3f})", fontsize=15)
    y = 22.0
    for line in textwrap.wrap(visible(note), NOTE_LETTERS) if (note := explanation.other_prediction) else ():
        axes.text(0, y := y + 13, line, fontsize=10)
    for method, scores in explanation.scores.items():
        title, note = METHOD_CAPTIONS[method]
        axes.text(0, y + 22, title, fontsize=11)
        axes.text(0, y + 35, note, fontsize=8, color=MUTED)
        x, y = 0.0, y + 44
        for word, score, share in zip(explanation.words, scores, shares(scores), strict=True):
            word = shortened(visible(word))
            width = max(30, ruler.get_text_width_height_descent(word, font, ismath=False)[0] + 10)
            if x and x + width > WIDTH:
                x, y = 0, y + LINE
            shade = (COLOURS[shade_of(method, score)], 0.55 * share)
            box = FancyBboxPatch((x, y), width, 22, "round,pad=0,rounding_size=4", facecolor=shade, linewidth=0)
            axes.add_patch(box)
            axes.text(x + width / 2, y + 16, word, fontproperties=font, ha="center")
            axes.text(x + width / 2, y + 32, f"{score:z.2f}", fontsize=7.5, color=MUTED, ha="center")
            x += width + 4
        y += LINE - 4
    axes.set(xlim=(0, WIDTH), ylim=(y, 0))
    figure.set_size_inches(WIDTH / 72, y / 72)
    return figure
