"""Prompt templates: the user's own, and those that known families of models were trained with."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sgnmt_py.errors import SetupError
from sgnmt_py.files import PathLike, read_lines

NO_PROMPT = "none"
FIELDS = ("source", "src_lang", "trg_lang", "trg_code", "terms", "context", "examples")
FIELD = re.compile(r"\{(\{\w+\})\}|\{(\w+)\}")
"""A name in doubled braces, which stands for itself in single ones, or else a field."""

_BLANK_END = re.compile(r"\n\s*\Z")
_PATH = re.compile(r"[^\s{]*|[^\n{]*\.\w{1,6}")  # with no field, and either no space or a file's suffix

_CONTEXT = "Preceding text, which is not to be translated: {context}\n"
_TERMS = "Use these translations of terms: {terms}\n"
_EXAMPLES = "{examples}\n"


@dataclass(frozen=True)
class Template:
    sections: Sequence[str]
    """One that has `{terms}`, `{context}` or `{examples}` is left out for a sentence that has none."""
    chat: bool = True  # whether it goes into a chat template, if the checkpoint has one
    term: str = "{} = {}"
    between_terms: str = "; "
    example: str = "{src_lang}: {source}\n{trg_lang}: {target}"
    answer_start: str = ""  # what the model is taken to have said already, in a chat
    # Where a family's training differs from what its tokeniser would do without a chat template:
    has_first_space: bool = True
    has_start_token: bool = True
    language_names: Mapping[str, str] = field(default_factory=dict)  # by code

    @property
    def fields(self) -> set[str]:
        return {name for section in self.sections for name in fields_of(section)}

    def with_context(self) -> "Template":
        sections = self.sections if "context" in self.fields else [_CONTEXT, *self.sections]
        return replace(self, sections=sections)


def fields_of(section: str) -> set[str]:
    return {match[2] for match in FIELD.finditer(section) if match[2]}


def _labelled(instruction: str, end: str = "", chat: bool = True) -> Template:
    """The instruction comes first, as all sentences then share it."""
    return Template([f"{instruction}\n", _CONTEXT, _TERMS, _EXAMPLES, "{src_lang}: {source}\n{trg_lang}:" + end], chat)


# The wordings are the makers', from their model cards and repositories. The lines for terms, context and examples
# are ours, except in Hunyuan's.
_PLAIN = _labelled("Translate this from {src_lang} to {trg_lang}:", chat=False)
_GEMMA_X2 = replace(_PLAIN, has_first_space=False)
_CHINESE = {
    **dict.fromkeys(["zh", "zh-CN", "zh-SG"], "Chinese (Simplified)"),
    **dict.fromkeys(["zh-TW", "zh-HK"], "Chinese (Traditional)"),
}
_MILMMT = replace(_GEMMA_X2, has_start_token=False, language_names=_CHINESE)
_TOWER = _labelled("Translate the following {src_lang} source text to {trg_lang}:", end=" ")
_LMT = _labelled("Translate the following text from {src_lang} into {trg_lang}:")
_SEED_X = Template(
    [
        _CONTEXT,
        _TERMS,
        _EXAMPLES,
        "Translate the following {src_lang} sentence into {trg_lang}:\n{source} <{trg_code}>",
    ],
    chat=False,
)
_HUNYUAN = Template(
    [
        "[Background Information]\n{context}\n\n",
        "Reference the following translations:\n{terms}\n\n",
        "Reference the following translations:\n{examples}\n\n",
        "Translate the following text into {trg_lang}. Note that you should only output the translated result "
        "without any additional explanation:\n\n{source}",
    ],
    term="{} translates to {}",
    between_terms="\n",
    example="{source} translates to {target}",
)
# Left to itself, a chat model starts with a label, or with a remark and a line break.
_ANY_CHAT = Template(
    ["Translate this from {src_lang} to {trg_lang}.\n", _CONTEXT, _TERMS, _EXAMPLES, "{src_lang}: {source}"],
    answer_start="{trg_lang}:",
)
_BY_NAME = {
    r"\bx-alma\b": replace(_PLAIN, chat=True),
    r"\balma\b": _PLAIN,
    r"gemmax2": _GEMMA_X2,
    r"milmmt": _MILMMT,
    r"\btower|eurollm.*instruct": _TOWER,
    r"\blmt\b": _LMT,
    r"\bseed-x\b": _SEED_X,
    r"hunyuan.mt|\bhy.mt": _HUNYUAN,
}


def default_template(names: Sequence[str], has_chat: bool, chat_writes_prompt: bool) -> Template:
    """`names` are those that the model goes by, the most telling first."""
    if chat_writes_prompt:
        return Template(["{source}"])
    for name in names:
        for pattern, template in _BY_NAME.items():
            if re.search(pattern, name.replace("_", "-"), re.IGNORECASE) and (has_chat or not template.chat):
                return template
    return _ANY_CHAT if has_chat else _PLAIN


def read_template(given: PathLike) -> Template:
    """A file's text without any blank lines at its end, or the text itself. In both, `\\n` is a line break."""
    if given == NO_PROMPT:
        return Template([], chat=False)
    if os.path.isfile(given):
        text = _BLANK_END.sub("", "\n".join(read_lines(given)))
        if not text.strip():
            raise SetupError(f"the prompt file {given} is empty; write the prompt in it")
    elif isinstance(given, str) and not _PATH.fullmatch(given):
        text = given
    else:
        raise SetupError(f"there is no prompt file {given}; name one, or give the prompt's text with {{source}} in it")
    template = Template(text.replace("\\n", "\n").splitlines(keepends=True))
    if unknown := template.fields - set(FIELDS):
        name = min(unknown)
        known = ", ".join(f"{{{each}}}" for each in FIELDS)
        raise SetupError(f"the prompt has no field {{{name}}}; use {known}, or write {{{{{name}}}}} for that text")
    return template
