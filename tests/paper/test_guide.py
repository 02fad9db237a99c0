"""docs/paper.md."""

import ast
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
GUIDE = (DOCS / "paper.md").read_text(encoding="utf-8")


def defined_in(file):
    """Classes, functions, methods and constants. A name that is only imported or mentioned does not count."""
    tree = ast.parse(file.read_text(encoding="utf-8"))
    constants = {
        name.id
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for name in ast.walk(node)
        if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
    }
    return constants | {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef)}


def test_each_named_definition_is_in_the_file_given():
    links = re.findall(r"\[(`[^]]+`)\]\(([^)]+\.py)\)", GUIDE)
    for names, file in links:
        assert set(re.findall(r"`(\w+)`", names)) - defined_in(DOCS / file) == set(), file
    paper = {path.resolve() for path in (DOCS.parent / "hf_vanilla_transformer" / "paper").glob("[a-z]*.py")}
    assert paper
    assert paper <= {(DOCS / file).resolve() for _, file in links}


def test_the_pictures_exist():
    pictures = re.findall(r"images/[\w-]+\.png", GUIDE)
    assert pictures
    assert [picture for picture in pictures if not (DOCS / picture).is_file()] == []


def test_the_guides_own_model_learns_to_reverse(capsys):
    [snippet] = [block for block in re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL) if "make_transformer" in block]
    exec(snippet, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print\(.*\)  # (.*)$", snippet, re.MULTILINE)
