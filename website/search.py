"""The words of the search index. search.js spells a query's words the same way."""

import re
import unicodedata

from sphinx.search.en import SearchEnglish


class PlainEnglish(SearchEnglish):
    """Fréchet is indexed as frechet, and both memorization and memorisation with an s."""

    def split(self, input: str) -> list[str]:
        plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", input.lower()))
        return super().split(re.sub(r"(?<=\w{3})iz(?=e|ing|ation)", "is", plain))
