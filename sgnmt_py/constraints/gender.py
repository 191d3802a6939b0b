"""Whether a German article can go with a noun in the singular, as far as the noun's forms show its gender."""

import regex

from sgnmt_py.constraints.forms import forms_of

_FEMININE_SUFFIX = regex.compile(r"\w{3}(?:ung|heit|keit|schaft|tion|sion|tät)(?<!prung|wung)\Z")
_DETERMINER = r"(?:k?ein|ihr|[mds]ein|unser|dies|jed|welch)"
_FEMININE_ONLY = regex.compile(rf"die|zur|{_DETERMINER}e|k?einer")
_NEVER_FEMININE = regex.compile(rf"das|de[mns]|k?ein|am|beim|im|ins|vom|zum|{_DETERMINER}e[mns]")
_ARTICLE_AND_ADJECTIVE = regex.compile(
    rf"(\w+) (?:(?!(?:d(?:ie|e[mnrs])|{_DETERMINER}e[mnrs]?) )\p{{Ll}}{{3,}}e[mnrs]? )?\Z"
)


def disagrees(before: str, noun: str) -> bool:
    """Whether the text before the noun ends in an article of another gender, with or without an adjective."""
    found = _ARTICLE_AND_ADJECTIVE.search(before)
    if not found:
        return False
    if _FEMININE_SUFFIX.search(noun):
        return bool(_NEVER_FEMININE.fullmatch(found[1].lower()))
    return _has_genitive_s(noun) and bool(_FEMININE_ONLY.fullmatch(found[1].lower()))


def _has_genitive_s(noun: str) -> bool:
    """Feminine nouns have none. But an s can also be a plural, as in `Kameras`."""
    forms = {form.text for form in forms_of(noun, "de", compounds=False)} - {noun}
    with_s = forms & {f"{noun}s", f"{noun}es"}
    has_other_plural = noun.endswith(("el", "er", "en")) or bool(forms & {f"{noun}e", f"{noun}er"})
    return bool(with_s) and has_other_plural
