"""One mistake, worded for Python and for the command line."""

import pytest

from hf_vanilla_transformer import UserError, train
from hf_vanilla_transformer.wording import as_flags

FLAGS = "--resume --no-header --text-column --device --set --where --pad-token --heads".split()


def test_python_gets_the_keyword_and_the_command_line_the_flag(command, tmp_path):
    with pytest.raises(UserError, match=r"`epochs` and `max_steps`"):
        train("translation", "pairs.csv", tmp_path, epochs=1, max_steps=1)
    arguments = "train translation --train pairs.csv --epochs 1 --max-steps 1 --out".split()
    assert "--epochs and --max-steps" in command(*arguments, tmp_path, status=1).err


@pytest.mark.parametrize(
    ("keyword", "flag"),
    [
        ("`resume=True`", "--resume"),
        ("`header=False`", "--no-header"),
        ("`text_columns`", "--text-column"),
        ('`device="cpu"`', "--device cpu"),
        ("`heads=N`", "--heads N"),
        ('`settings={"fixed_length": None}`', "--set fixed_length=null"),
        ("`where={'연령': '노년', 2: 'a, b'}`", "--where 연령=노년 --where 2=a, b"),
        ("`special_tokens={'pad': '<blank>'}`", "--pad-token <blank>"),
        ("`push('my model', 'a/b', private=True)`", "vanilla-transformer push 'my model' a/b --private"),
        ("`price` `hf auth login` `generate()`", "`price` `hf auth login` `generate()`"),
    ],
)
def test_each_form_of_keyword_has_its_flag(keyword, flag):
    assert as_flags(f"Use {keyword}.", FLAGS) == f"Use {flag}."
