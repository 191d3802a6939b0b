"""An XLIFF segment as a line with plain tags, which the decoder places, and that line as a segment again."""

import copy
import re
from collections import defaultdict
from typing import TypeAlias

from lxml import etree

from sgnmt_py.alignment.tmx import UNNAMED_PLACEHOLDER
from sgnmt_py.errors import InputError

Element: TypeAlias = etree._Element

_CONTAINERS = ("g", "pc", "mrk")  # their content is text. That of `ph`, `bpt` and the like is code
_OPENER_OF = {"ept": "bpt", "ex": "bx", "ec": "sc", "em": "sm"}
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")  # the id of an `x`
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_NAMESPACE = re.compile(r' xmlns(?::\w+)?="[^"]*"')
_INDENTATION = re.compile(r"(?<!\s)\s*\n[ \t]+")


def name_of(node: Element) -> str:
    """Without its namespace. A comment or an entity has none."""
    return etree.QName(node).localname if isinstance(node.tag, str) else ""


def inherited(element: Element, attribute: str) -> str | None:
    return next(filter(None, (each.get(attribute) for each in (element, *element.iterancestors()))), None)


class Inline:
    def __init__(self, source: Element) -> None:
        written = "".join(source.itertext())
        self._prefix = "t"
        while re.search(f"</?{self._prefix}[0-9]", written):
            self._prefix += "t"
        self._nodes: dict[str, Element] = {}  # by the tag that stands for each
        self._ends: set[str] = set()  # the tags that end a container
        self._open_pairs: dict[tuple[str, str], list[str]] = defaultdict(list)  # labels, the innermost last
        self._closers: dict[str, str] = {}  # the opening tag of each closing one
        text = self._flattened(source)
        self.text = text if inherited(source, _SPACE) == "preserve" else _INDENTATION.sub(" ", text)

    def _flattened(self, element: Element) -> str:
        return (element.text or "") + "".join(self._tagged(child) + (child.tail or "") for child in element)

    def _tagged(self, node: Element) -> str:
        label = f"{self._prefix}{len(self._nodes)}"
        kind, pair = _kind_and_pair(node)
        if _is_container(node):
            self._nodes[f"<{label}>"] = node
            self._ends.add(f"</{label}>")
            return f"<{label}>{self._flattened(node)}</{label}>"
        if kind in _OPENER_OF.values():
            self._open_pairs[kind, pair].append(label)
            tag = f"<{label}>"
        elif openers := self._open_pairs[_OPENER_OF.get(kind, ""), pair]:
            opener = openers.pop()
            tag = f"</{opener}>"
            self._closers[tag] = f"<{opener}>"
        else:
            is_line_break = node.get("ctype") == "lb" or node.get("subType") == "xlf:lb"
            tag = f'<br id="{label}"/>' if is_line_break else f"<{label}/>"
        self._nodes[tag] = node
        return tag

    def spellings(self) -> list[dict[str, str]]:
        """Each tag as the file writes it, and as the code that it stands for, which is what a TMX file has."""
        if not self._nodes:
            return [{}]
        ends = {end: f"</{name_of(self._nodes[end.replace('/', '')])}>" for end in self._ends}
        as_xml = {tag: _as_xml(node) for tag, node in self._nodes.items()} | ends
        as_code = {tag: _as_code(node) for tag, node in self._nodes.items()}
        has_codes = not ends and list(as_code.values()).count(UNNAMED_PLACEHOLDER) < 2  # or their order is not known
        return [as_xml, as_code] if has_codes else [as_xml]

    def rebuilt(self, translation: str) -> Element:
        """An element that has the translation as its content. Raises InputError unless all tags are there and nest."""
        if any(name_of(node) == "sm" and node.get("translate") == "no" for node in self._nodes.values()):
            raise InputError("the text that its <sm> protects cannot be copied")
        parts = re.split(rf'(</?{self._prefix}\d+/?>|<br id="{self._prefix}\d+"/>)', translation)
        places = {tag: place for place, tag in enumerate(parts[1::2])}
        if sorted(parts[1::2]) != sorted([*self._nodes, *self._ends]):
            raise InputError("its translation lost an inline tag")
        if any(places[closer] < places[opener] for closer, opener in self._closers.items()):
            raise InputError("its translation closes an inline tag before opening it")

        root = etree.Element("target")
        root.text = parts[0]
        opened = [("", root)]
        for tag, text in zip(parts[1::2], parts[2::2], strict=True):
            if tag in self._ends:
                start, element = opened.pop()
                if start != tag.replace("/", ""):
                    raise InputError("the inline tags of its translation do not nest")
                element.tail = text
                continue
            element = copy.deepcopy(self._nodes[tag])
            opened[-1][1].append(element)
            element.tail = text
            if _is_container(self._nodes[tag]):
                element[:] = []
                element.text = text
                opened.append((tag, element))
        return root


def _as_xml(node: Element) -> str:
    """Only the start tag of a container."""
    xml = _NAMESPACE.sub("", etree.tostring(node, encoding="unicode", with_tail=False))
    return xml[: xml.index(">") + 1] if _is_container(node) else xml


def _as_code(node: Element) -> str:
    return node.text or node.get("equiv-text") or node.get("equiv") or UNNAMED_PLACEHOLDER


def _kind_and_pair(node: Element) -> tuple[str, str]:
    """The second is what a start has in common with its end. Angular writes both as `x`, with telling ids."""
    kind = name_of(node)
    if kind == "x" and (tag := _ANGULAR_TAG.fullmatch(node.get("id", ""))):
        return "bx" if tag[1] == "START" else "ex", tag[2]
    return kind, node.get("startRef") or node.get("rid") or node.get("id") or ""


def _is_container(node: Element) -> bool:
    is_protected = node.get("translate") == "no" or node.get("mtype") == "protected"
    return name_of(node) in _CONTAINERS and not is_protected and bool(node.text or len(node))
