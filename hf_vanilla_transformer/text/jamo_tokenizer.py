"""A classifier's tokenizer, which gives up decoding back unchanged so that related words share more tokens."""

import json
from collections import Counter
from collections.abc import Iterable

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from .tokenizer import SPECIAL_TOKENS, cleaning_normalizers, with_special_tokens

SPACE = "▁"  # Starts each word.
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def train_jamo_tokenizer(texts: Iterable[str], vocab_size: int) -> PreTrainedTokenizerFast:
    """BPE over lower-case letters, with Hangul syllables taken apart into theirs: 간다 and 갔다 then share ㄱㅏ.

    A character that is too rare for the vocabulary becomes its bytes, so no text is unknown.
    """
    tokenizer = Tokenizer(models.BPE())
    steps = [*cleaning_normalizers(), normalizers.NFKD(), normalizers.Lowercase()]
    tokenizer.normalizer = normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation("contiguous")]
    )
    tokenizer.decoder = decoders.Sequence(
        [decoders.ByteFallback(), decoders.Replace(SPACE, " "), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    texts, reserved = list(texts), [*SPECIAL_TOKENS, *BYTES]
    letters = Counter(letter for text in texts for letter in normalizer.normalize_str(text).replace(" ", ""))
    # Chinese has more characters than a small vocabulary has room for, and some room must be left for merges.
    common = letters.most_common((vocab_size - len(reserved)) * 3 // 4)
    alphabet = sorted({SPACE, *(letter for letter, count in common if count > 1)})
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=reserved,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        min_frequency=2,
        show_progress=False,
    )
    learner = Tokenizer.from_str(tokenizer.to_str())  # A copy, because training marks the bytes as special tokens.
    learner.train_from_iterator(texts, trainer)
    learnt = json.loads(learner.to_str())["model"]
    tokenizer.model = models.BPE(learnt["vocab"], [tuple(pair) for pair in learnt["merges"]], byte_fallback=True)
    return with_special_tokens(tokenizer)
