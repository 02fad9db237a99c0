"""Which module may import which, and what importing the package does."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import hf_vanilla_transformer

PACKAGE = Path(hf_vanilla_transformer.__file__).parent
# A folder imports only from itself and from later rows.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["demo", "registration"],
    ["training", "numbers_task"],
    ["inspection"],
    ["evaluation"],
    ["inference"],
    ["convert"],
    ["storage"],
    ["data", "fast"],
    ["model"],
    ["batching", "fields"],
    ["paper", "text"],
    ["errors", "__init__"],
]


def imports_of(file):
    """Our own files, and the names of other packages. Imports inside functions and for types count too."""
    own, others = set(), set()
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            others |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parts = (node.module or "").split(".")
            if not node.level and parts[0] != PACKAGE.name:
                others.add(parts[0])
                continue
            base = (file.parents[node.level - 1] if node.level else PACKAGE.parent).joinpath(*parts)
            for alias in node.names:
                places = (base / f"{alias.name}.py", base.with_suffix(".py"), base / "__init__.py")
                own.add(next(filter(Path.is_file, places)))
    return own, others - sys.stdlib_module_names


IMPORTS = {file: imports_of(file) for file in PACKAGE.rglob("*.py")}


def folder_of(file):
    return Path(file.relative_to(PACKAGE).parts[0]).stem


def test_imports_run_one_way():
    rank = {name: row for row, names in enumerate(LAYERS) for name in names}
    steps = {(folder_of(file), folder_of(other)) for file, (own, _) in IMPORTS.items() for other in own}
    assert ("model", "paper") in steps
    assert [(upper, lower) for upper, lower in steps if upper != lower and rank[upper] >= rank[lower]] == []


def test_no_files_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({file: own for file, (own, _) in IMPORTS.items()}).static_order()
    assert set(order) == IMPORTS.keys()


def test_the_paper_needs_only_torch():
    files = [file for file in IMPORTS if folder_of(file) == "paper"]
    assert {folder_of(other) for file in files for other in IMPORTS[file][0]} == {"paper"}
    assert {name for file in files for name in IMPORTS[file][1]} == {"torch"}


def test_every_imported_package_is_declared():
    def plain(name):
        return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [each for name, needed in project["optional-dependencies"].items() if name != "test" for each in needed]
    declared, providers = {*map(plain, project["dependencies"] + extras)}, packages_distributions()
    imported = {name for _, others in IMPORTS.values() for name in others}
    assert [name for name in imported if not declared & {*map(plain, providers[name])}] == []


def test_only_the_command_line_names_flags_or_reads_its_arguments():
    programs = {"ctranslate2_program.py"}  # An export's own command.
    files = [file for file in IMPORTS if folder_of(file) != "cli" and file.name not in programs]
    lines = [line.strip() for file in files for line in file.read_text(encoding="utf-8").splitlines()]
    found = {line for line in lines if re.search(r"--[a-z{]|argv", line)}
    assert found == {'skipped["not matching --where"] += 1  # A released key of `Examples.skipped`.'}


@pytest.mark.parametrize("first", ["peft", "hf_vanilla_transformer.fast.batched_search"])
def test_the_package_registers_whoever_imports_transformers_first(first):
    program = f"""
import sys
sys.argv = ["vanilla-transformer"]
import hf_vanilla_transformer
assert "torch" not in sys.modules
import {first}
from transformers import AutoConfig, DataCollatorForSeq2Seq, trainer_utils
assert AutoConfig.for_model("vanilla_transformer").d_model == 512
for function in (trainer_utils.align_special_tokens, DataCollatorForSeq2Seq.__call__):
    assert "hf_vanilla_transformer" not in function.__code__.co_filename
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
