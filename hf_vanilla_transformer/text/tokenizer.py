"""A byte-pair encoding shared by source and target (§5.1)."""

from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from .cleaning import CLEANING_STEPS

PAD, BOS, EOS = SPECIAL_TOKENS = ("<pad>", "<s>", "</s>")  # Ids 0, 1 and 2, which are the config's defaults.
SMALLEST_VOCABULARY = 256 + len(SPECIAL_TOKENS)
LARGEST_VOCABULARY = 10_000_000  # The trainer reserves room for all of it, and aborts the process if there is none.


def train_tokenizer(
    texts: Iterable[str], vocab_size: int = 8000, *, max_length: int = 5000, clean: bool = False
) -> PreTrainedTokenizerFast:
    """Learn up to `vocab_size` tokens from `texts`; a small corpus may yield fewer, so read `len(tokenizer)`.

    The alphabet is the 256 bytes, so no text is unknown, and NFC text decodes back unchanged.
    Every text, and each half of a pair, ends with EOS. `max_length` is where `truncation=True` cuts.
    With `clean`, the tokenizer first takes odd spaces and invisible characters out of a text.
    """
    if isinstance(texts, str):
        raise TypeError("texts must be an iterable of strings, such as a list or an open file, not one string.")
    if vocab_size < SMALLEST_VOCABULARY:
        raise ValueError(
            f"vocab_size is {vocab_size}, but the 256 bytes and the special tokens need {SMALLEST_VOCABULARY}."
        )
    if vocab_size > LARGEST_VOCABULARY:
        raise ValueError(f"vocab_size is {vocab_size:,}, and the limit is {LARGEST_VOCABULARY:,}.")
    tokenizer = Tokenizer(models.BPE())
    cleaning = cleaning_normalizers() if clean else []
    # A space in front gives the first word the tokens that it has elsewhere. The decoder takes it off again.
    tokenizer.normalizer = normalizers.Sequence([*cleaning, normalizers.NFC(), normalizers.Prepend(" ")])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=list(SPECIAL_TOKENS),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return with_special_tokens(tokenizer, max_length)


def cleaning_normalizers() -> list[normalizers.Normalizer]:
    """`cleaning.clean` inside a tokenizer, where it serves the stock pipelines too."""
    return [*(normalizers.Replace(Regex(pattern), new) for pattern, new in CLEANING_STEPS), normalizers.Strip()]


def with_special_tokens(tokenizer: Tokenizer, max_length: int = 5000) -> PreTrainedTokenizerFast:
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"$A {EOS}", pair=f"$A {EOS} $B {EOS}", special_tokens=[(EOS, SPECIAL_TOKENS.index(EOS))]
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token=PAD,
        bos_token=BOS,
        eos_token=EOS,
        model_max_length=max_length,
        model_input_names=["input_ids", "attention_mask"],
        split_special_tokens=True,  # A "</s>" in someone's text is text.
        clean_up_tokenization_spaces=False,
    )
