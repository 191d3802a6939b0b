"""From a message's source to what the decoder reads, and from its translation to a string that is safe to store."""

import re
from collections import Counter

from sgnmt_py.documents.markup import Kind, Markup
from sgnmt_py.errors import InputError
from sgnmt_py.localisation.layout import Layout, with_margins_of
from sgnmt_py.localisation.message import Message
from sgnmt_py.localisation.shortcuts import Shortcut

# Where a file says that a string is a format, more counts as a directive than could in running text.
_DIRECTIVE = re.compile(
    r"""%(?:
        \{\w+\} | <(?!PRI)\w+>[-+ #0-9.]*[A-Za-z]                   # Ruby's names
      | (?: \d+\$ | \([^()]*\) )?                                   # which argument
        [-+ #0'I,]* (?: \d+ | \*(?:\d+\$)? )?                       # flags and width
        (?: \. (?: \d+ | \*(?:\d+\$)? )? )?                         # precision
        (?: \[\d+\] )?                                              # which argument, in Go
        (?: <\w+> | [hlLqjzt]*[A-Za-z@%] )                          # type
      | \S*                                                         # any other is copied too
    )""",
    re.VERBOSE,
)
_APPLE_VARIABLE = re.compile(r"%(?:\d+\$)?#@\w+@")
_FULL_STOP = re.compile(r"\w\w\.\Z")
_STAND_IN = r"(?:\.\d{4}s|\d{4}\$s)"  # after a `%`
_NAMED = re.compile(r"%(?:\d+\$|[({%]|<(?!PRI)|.*\[)")
_IN_TURN = re.compile(rf"(?!{_NAMED.pattern})%(?!L?\d+$|\w+%$)|\{{\}}")


class Attempt:
    """One way to have a message translated. `text` is for the decoder."""

    def __init__(self, message: Message, shortcut_marks: str, shows_count: bool) -> None:
        self._message = message
        self._count = message.count if shows_count else None
        text = self._count.shown_in(message.text) if self._count else message.text
        self._directives: dict[str, str] = {}
        text = (_DIRECTIVE if message.is_printf else _APPLE_VARIABLE).sub(self._stand_in, text.strip())
        text, self._shortcut = Shortcut.taken_from(text, shortcut_marks)
        self._layout = Layout(text)
        self.text = self._layout.text

    def _stand_in(self, directive: re.Match[str]) -> str:
        """The decoder keeps those in their order that it knows to be filled in turn, so the stand-in says which."""
        number = len(self._directives) + 1
        is_in_turn = self._message.is_printf and not _NAMED.match(directive[0])
        stand_in = f"%.{number:04}s" if is_in_turn else f"%{number:04}$s"
        self._directives[stand_in] = directive[0]
        return stand_in

    def finished(self, translation: str) -> str:
        """Raises InputError for a translation that could break the program."""
        text = self._layout.applied_to(translation.strip())
        if not text:
            raise InputError("its translation is empty")
        if " " in self.text and self.text[-1].isalnum() and _FULL_STOP.search(text):  # a label is no sentence
            text = text.removesuffix(".")
        if "&amp;" not in self.text:  # between tags the decoder escapes, which is the file's job
            text = text.replace("&amp;", "&")
        if self._shortcut:
            text = self._shortcut.put_into(text)
        if self._message.is_printf:
            text = re.sub(f"%(?!{_STAND_IN})", "%%", text)  # the model's own, for `per cent`
        if self._count:
            text = self._count.put_back(text)
        text = re.sub(f"%{_STAND_IN}", lambda found: self._directives.get(found[0], found[0]), text)
        check_placeholders(self._message, text)
        return with_margins_of(self._message.text, text)


def check_placeholders(message: Message, translation: str) -> None:
    wanted, found = (_placeholders(text, message.is_printf) for text in (message.text, translation))
    if added := Counter(found) - Counter(wanted):
        raise InputError(f"its translation has {', '.join(added)} once too often")
    if lost := Counter(wanted) - Counter(found):
        raise InputError(f"its translation lost {', '.join(lost)}")
    if [each for each in wanted if _IN_TURN.match(each)] != [each for each in found if _IN_TURN.match(each)]:
        raise InputError("its translation changed placeholders that are filled in turn")


def _placeholders(text: str, is_printf: bool) -> list[str]:
    """Tags too. An address or a path is not among them, as it need not be recognised again in other surroundings."""
    if is_printf:
        return [directive for directive in _DIRECTIVE.findall(text) if directive != "%%"]
    atoms = Markup().atoms(text, lambda copied: copied[0] not in "%${<")
    return [atom.text for atom in atoms if atom.kind is not Kind.TEXT and atom.text]
