"""Turns a sentence into the tokens that a decoder-only model reads before it writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from sgnmt_py.errors import SetupError
from sgnmt_py.files import PathLike
from sgnmt_py.neural.families import languages
from sgnmt_py.neural.families.folder import Settings
from sgnmt_py.neural.families.languages import Named
from sgnmt_py.neural.families.lossless import CONTROL_MARK, read_prompt_tokeniser
from sgnmt_py.neural.prompts.chat import Chat
from sgnmt_py.neural.prompts.templates import FIELD, Template, default_template, fields_of, read_template

# Noncharacters hold the places of users' text while the templates are worked on.
_SLOTS = {"source": "\ufdd1", "terms": "\ufdd2", "context": "\ufdd3", "examples": "\ufdd4"}
_LANGUAGE_FIELDS = {"src_lang", "trg_lang", "trg_code"}
_DEFAULT_PAIR = ("en", "de")
# A prompt has a text for each set of these that a sentence lacks.
_OPTIONAL = frozenset({"terms", "context", "examples"})
_LACKING = [frozenset(names) for size in range(len(_OPTIONAL) + 1) for names in combinations(_OPTIONAL, size)]
_BARE = _OPTIONAL

Terms = Sequence[tuple[str, Sequence[str]]]
"""Source terms, each with its translations."""
Examples = Sequence[tuple[str, str]]
"""Similar sentences, each with its translation."""


@dataclass(frozen=True)
class Prompting:
    """The user's choices. None leaves one to the model."""

    template: PathLike | None = None
    chat: bool | None = None
    has_context: bool = False


class SourcePieces(NamedTuple):
    """Where a prompt's tokens hold its sentence."""

    start: int
    sizes: list[int]  # the sentence's bytes in each token, not counting spaces


class Prompt:
    def __init__(
        self, config: Settings, name: str, src_lang: str | None, trg_lang: str | None, choices: Prompting
    ) -> None:
        chat = Chat(config.folder)
        if choices.chat and not chat.template:
            raise SetupError(f"{name} has no chat template; leave out --chat")
        self.template = _chosen_template(config, name, chat, choices)
        in_chat = bool(chat.template) and (self.template.chat if choices.chat is None else choices.chat)
        names_languages = bool(self.template.fields & _LANGUAGE_FIELDS) or (in_chat and chat.writes_prompt)
        self.codes = _pair(src_lang, trg_lang) if names_languages else (src_lang, trg_lang)
        self.tokeniser = read_prompt_tokeniser(config, chat.template)

        source, target = (languages.named(code) if code and names_languages else Named("", "") for code in self.codes)
        codes = source.code, target.code
        values = _language_values(source, target, self.template)
        texts = {absent: _filled(self.template, values, absent) for absent in _LACKING}
        # Where the template names no language, an example's sides still need labels.
        self._labels = {"src_lang": values["src_lang"] or "Source", "trg_lang": values["trg_lang"] or "Translation"}
        self.end_names = [chat.tokens.get("eos_token", "")]
        """Of the tokens that end an answer, beside those in the config."""
        if in_chat:
            texts = {absent: chat.asking(text, codes) for absent, text in texts.items()}
            before_answer, after_answer = chat.around_answer(codes)
            self.end_names.append(self._first_control(after_answer))
            has_space = texts[_BARE].endswith(" ") or before_answer.endswith(" ")
            if answer_start := self.template.answer_start.format_map(values):
                texts = {absent: text.rstrip(" ") + " " * has_space + answer_start for absent, text in texts.items()}
                has_space = True
        else:
            has_space = self._has_space_after(texts[_BARE])
        self.starts_with_space = has_space
        """Whether the translation does. A space at a prompt's end belongs to the translation's first piece."""
        self._texts = {absent: self.tokeniser.marked(text.rstrip(" ")) for absent, text in texts.items()}
        self._first_ids = () if in_chat or not self.template.has_start_token else self._ids_before(config)

    def _has_space_after(self, text: str) -> bool:
        """Outside a chat. With no prompt at all, the translation starts as any text does."""
        if not text:
            return self.tokeniser.adds_space
        return self.template.has_first_space and not text.endswith("\n")

    @property
    def shows_source(self) -> bool:
        return "source" in self.template.fields

    def tokens(self, source: str, terms: Terms = (), context: Sequence[str] = (), examples: Examples = ()) -> list[int]:
        return [*self._first_ids, *self.tokeniser.encode(self._text(source, terms, context, examples))[0]]

    def source_pieces(self, source: str) -> SourcePieces:
        start = self._texts[_BARE].index(_SLOTS["source"])
        _, spans = self.tokeniser.encode(self._text(source, (), (), ()))
        first = next((place for place, (_, end) in enumerate(spans) if end > start), len(spans))
        sizes, done = [], 0
        for _, end in spans[first:]:
            if done < len(source):
                sizes.append(len(source[done : end - start].replace(" ", "").encode()))
            done = max(done, end - start)
        return SourcePieces(len(self._first_ids) + first, sizes)

    def _text(self, source: str, terms: Terms, context: Sequence[str], examples: Examples) -> str:
        template = self.template
        listed = (template.term.format(term, " / ".join(translations)) for term, translations in terms)
        pairs = (template.example.format(source=each, target=target, **self._labels) for each, target in examples)
        values = {
            "source": source,
            "terms": template.between_terms.join(listed),
            "context": " ".join(context),
            "examples": "\n".join(pairs),
        }
        # All slots are filled at once, so that no text is taken for a slot.
        slots = {ord(_SLOTS[name]): text.replace(CONTROL_MARK, "\ufffd") for name, text in values.items()}
        return self._texts[frozenset(name for name in _OPTIONAL if not values[name])].translate(slots)

    def _first_control(self, text: str) -> str:
        ids, _ = self.tokeniser.encode(self.tokeniser.marked(text.lstrip()))
        own = self.tokeniser.text
        return next((name for name, is_control in own.added.items() if is_control and [own.ids[name]] == ids[:1]), "")

    def _ids_before(self, config: Settings) -> tuple[int, ...]:
        """The tokeniser's own, unless the prompt has them. With no prompt, the first word still needs one."""
        first_ids = self.tokeniser.first_ids
        written, _ = self.tokeniser.encode(self._texts[_BARE])
        if first_ids or written:
            return () if tuple(written[: len(first_ids)]) == first_ids else first_ids
        return tuple([*config.listed("bos_token_id"), *config.listed("eos_token_id")][:1])


def _chosen_template(config: Settings, name: str, chat: Chat, choices: Prompting) -> Template:
    if choices.template is None:
        folder = config.folder.resolve()
        in_hub_cache = [part.rpartition("--")[2] for part in folder.parts if part.startswith("models--")]
        names = [name.rstrip("/").rpartition("/")[2], folder.name, *in_hub_cache, config.get("_name_or_path", "")]
        has_chat = bool(chat.template) and choices.chat is not False
        template = default_template(names, has_chat, has_chat and chat.writes_prompt)
    else:
        template = read_template(choices.template)
    if not choices.has_context:
        if choices.template is not None and "context" in template.fields:
            raise SetupError("the prompt's {context} stays empty without --context: give that, or drop the field")
        return template
    if chat.writes_prompt and choices.chat is not False:
        raise SetupError(f"{name} would translate any context too: leave out --context")
    return template.with_context() if "source" in template.fields else template


def _pair(src_lang: str | None, trg_lang: str | None) -> tuple[str, str]:
    pair = src_lang or _DEFAULT_PAIR[0], trg_lang or _DEFAULT_PAIR[1]
    if not (src_lang and trg_lang) and languages.named(pair[0]) == languages.named(pair[1]):
        raise SetupError(f"the source and the target are both {pair[0]}; give --src_lang and --trg_lang")
    return pair


def _language_values(source: Named, target: Named, template: Template) -> dict[str, str]:
    src_lang, trg_lang = (template.language_names.get(each.code, each.name) for each in (source, target))
    return {"src_lang": src_lang, "trg_lang": trg_lang, "trg_code": target.code.partition("-")[0]}


def _filled(template: Template, values: dict[str, str], absent: frozenset[str]) -> str:
    """With the languages, and a slot for each text. The section that holds the source always stays."""
    kept = [each for each in template.sections if "source" in fields_of(each) or not fields_of(each) & absent]

    def value(field: re.Match[str]) -> str:
        return field[1] or (values | _SLOTS)[field[2]]

    return FIELD.sub(value, "".join(kept))
