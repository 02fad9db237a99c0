"""Tags such as <2ko>, which tell a model what to do. They are no prose, so nothing may rewrite them."""

from collections.abc import Sequence

import regex

LANGUAGE_TAG = r">>\w+<<|<2\w+>"  # As Marian's and Google's multilingual models have.


class Tags:
    def __init__(self, own: Sequence[str] = ()) -> None:
        spellings = [regex.escape(tag) for tag in sorted(own, key=len, reverse=True)]
        self.own = regex.compile("|".join(spellings) or "(*FAIL)")
        self.leading = regex.compile(rf"(?:\s*(?:{'|'.join([*spellings, LANGUAGE_TAG])}))+\s*")

    def split_off(self, text: str) -> tuple[str, str]:
        """The tags at the start, which hold for every sentence of the text, and the rest."""
        found = self.leading.match(text)
        return (found[0].lstrip(), text[found.end() :]) if found else ("", text)

    def are_in(self, text: str) -> bool:
        return self.own.search(text) is not None

    def removed_from(self, text: str) -> str:
        return self.own.sub(" ", text).strip() if self.are_in(text) else text
