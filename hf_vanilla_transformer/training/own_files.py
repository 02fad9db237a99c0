"""Which of a folder's or a repository's files this package wrote. A name alone proves nothing."""

import hashlib
import json
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from ..model.configuration import VanillaTransformerConfig
from ..model.remote_code import CODE_FILE
from ..model.target_tokenizer import FOLDER as TARGET_TOKENIZER
from ..one_file import HEADER
from .record import RECORD_FILE

CURVES_FILE, CONFUSION_FILE = "learning_curves.png", "confusion_matrix.png"
WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?|(generation_)?config\.json")
TOKENIZER_FILES = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
VOCABULARY_FILES = {
    "MarianTokenizer": ("vocab.json", "target_vocab.json", "source.spm", "target.spm"),
    "FSMTTokenizer": ("vocab-src.json", "vocab-tgt.json", "merges.txt"),
}
# A folder of format 1 carries its code in these modules. Each has the start of its SHA-256.
FORMAT_1_CODE = dict(
    entry.split(":")
    for entry in """
    attention.py:759318787d6c attention_getters.py:942f3451bcce auto_classes.py:acf76bac8171
    beam_cache.py:628771d260c7 cache.py:759e62e96b67 checks.py:5ee5f639ef38
    chunked_loss.py:8f92e0081ea8 classifier.py:236fb04f3fed configuration.py:32244858fca9
    cpu_kernels.py:248f74046f70 decoding.py:469ae0cbdc14 embeddings.py:858dad99b604
    generation.py:04b91a73b0e8 layers.py:b8db5215efaf losses.py:0e1ed0bb2165
    masks.py:5bbe20f78b6b modeling.py:29f45778d6df pretrained.py:39ede7d41b3d
    remote_code.py:f0dc3bf7afd0 search.py:eea5f073ce65 stacks.py:8f442deeac47
    target_tokenizer.py:fa1fea800167 translation_pipeline.py:f1490c119277 translator.py:276eafdde499
    """.split()
)


def own_files(names: Collection[str], read: Callable[[str], bytes]) -> set[str]:
    """Those of `names` that belong to a model of ours, but for its card, which people edit."""

    def settings(name: str) -> dict[str, Any]:
        try:
            found = json.loads(read(name)) if name in names else {}
        except ValueError:
            return {}
        return found if isinstance(found, dict) else {}

    def digest(name: str) -> str:
        return hashlib.sha256(read(name).replace(b"\r\n", b"\n")).hexdigest()

    own = {name for name, start in FORMAT_1_CODE.items() if name in names and digest(name).startswith(start)}
    if CODE_FILE in names and read(CODE_FILE).startswith(HEADER.strip().encode()):
        own.add(CODE_FILE)
    if settings(RECORD_FILE).keys() >= {"format_version", "task", "settings", "recent_losses"}:
        own |= {RECORD_FILE, CURVES_FILE, CONFUSION_FILE}
    if settings("config.json").get("model_type") == VanillaTransformerConfig.model_type:
        own |= {name for name in names if WEIGHTS.fullmatch(name)}
        for folder in ("", f"{TARGET_TOKENIZER}/"):
            kind = settings(f"{folder}tokenizer_config.json").get("tokenizer_class", "")
            own |= {folder + name for name in (*TOKENIZER_FILES, *VOCABULARY_FILES.get(kind, ["tokenizer.json"]))}
    return own & set(names)


def own_files_in(folder: Path) -> set[str]:
    paths = filter(Path.is_file, [*folder.glob("*"), *folder.glob(f"{TARGET_TOKENIZER}/*")])
    return own_files({path.relative_to(folder).as_posix() for path in paths}, lambda name: (folder / name).read_bytes())
