"""The words of a Word document, as Word shows it with every tracked change accepted."""

from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import UserError
from data_prep.files.documents.packages import Element, Parts

# Any other element is looked into, so the text in a field, a link or a control needs no rule.
_NOT_SHOWN = {"del", "moveFrom", "rt", "pPr", "rPr"}  # rt is a reading aid above a word
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote"}
# The font Symbol draws other signs in the places of Latin letters.
_SYMBOLS = dict(
    zip(
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz£¥¬®°±³´·¸¹»+-<=>",
        "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖαβχδεφγηιϕκλμνοπθρστυϖωξψζ≤∞←→°±≥×•÷≠≈+−<=>",
        strict=True,
    )
)
# How the parts of a formula are written on one line, as Word's own linear form has them.
_FORMULA_PARTS = {"num": "{}/", "den": "{}", "sub": "_{}", "sup": "^{}", "deg": "{}&", "lim": "_{}"}


def words(path: Path) -> str:
    """Return a document's text, with a blank line between paragraphs.

    Notes come last, in the order of their marks.
    """
    document = _Document(path)
    return "\n\n".join(filter(str.strip, document.paragraphs())) + "\n"


class _Document:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._parts = Parts(path)
        main = _relationships(self._parts, "").get("officeDocument", "word/document.xml")
        self._body = self._parts.xml(main).find("{*}body")
        if self._body is None:
            raise ValueError("this is another kind of Office file")
        self._related = _relationships(self._parts, main)
        self._hidden_styles = {
            _value(style, "styleId")
            for style in self._elements("styles", "style")
            if _is_on(style.find("{*}rPr/{*}vanish"))
        }
        self._cited: dict[tuple[str, str | None], None] = {}  # each note's kind and number
        self._boxes: list[Element] = []  # those that are anchored in the present paragraph
        self._open_fields: list[bool] = []  # for each, whether its code is still being read

    def paragraphs(self) -> Iterator[str]:
        yield from self._paragraphs(self._body)
        notes = {
            (kind, _value(note, "id")): note
            for kind in _NOTES.values()
            for note in self._elements(f"{kind}s", kind)
        }
        for cited in [one for one in self._cited if one in notes]:
            yield from map(str.strip, self._paragraphs(notes[cited]))

    def _elements(self, part: str, name: str) -> list[Element]:
        if part not in self._related:
            return []
        return self._parts.xml(self._related[part]).findall(f"{{*}}{name}")

    def _paragraphs(self, container: Element) -> Iterator[str]:
        """Each paragraph, and after it the text boxes that it holds."""
        text = ""
        for paragraph in self._blocks(container):
            self._boxes, self._open_fields = [], []
            text += self._inside(paragraph).replace("\u00ad", "")
            boxes = self._boxes
            mark = paragraph.find("{*}pPr/{*}rPr")
            # Where the mark at a paragraph's end is deleted, the next one runs on.
            if mark is None or not any(_name(change) in ("del", "moveFrom") for change in mark):
                yield text
                text = ""
            for box in boxes:
                yield from self._paragraphs(box)
        yield text

    def _blocks(self, container: Element) -> Iterator[Element]:
        for child in self._children(container):
            if _name(child) in ("p", "oMathPara"):
                yield child
            elif _name(child) == "altChunk":
                raise UserError(
                    f"{self._path} has its text in a file that is embedded in it: open it in "
                    "Word, and save it again"
                )
            else:
                yield from self._blocks(child)

    def _children(self, element: Element) -> Iterator[Element]:
        """Yield the children of an element that Word shows."""
        if _name(element) == "AlternateContent":  # the same thing, for newer and older programs
            with_text = (one for one in element if one.find(".//{*}t") is not None)
            yield from [*with_text, *element][:1]
            return
        for child in element:
            if _name(child) not in _NOT_SHOWN and not self._is_hidden(child):
                yield child

    def _is_hidden(self, element: Element) -> bool:
        name = _name(element)
        if name == "tr":
            return element.find("{*}trPr/{*}del") is not None
        if name == "sdt":  # an empty control, which says "Click here to enter text"
            return _is_on(element.find("{*}sdtPr/{*}showingPlcHdr"))
        if name != "r":
            return False
        vanish = element.find("{*}rPr/{*}vanish")
        if vanish is not None:
            return _is_on(vanish)
        style = element.find("{*}rPr/{*}rStyle")
        return style is not None and _value(style) in self._hidden_styles

    def _inside(self, element: Element) -> str:
        return "".join(map(self._text, self._children(element)))

    def _text(self, element: Element) -> str:
        name = _name(element)
        if name in ("t", "sym", *_CHARACTERS):
            return "" if any(self._open_fields) else _characters(element)
        if name == "fldChar":
            self._follow_field(_value(element, "fldCharType"))
        elif name in _NOTES:
            self._cited[_NOTES[name], _value(element, "id")] = None
        elif name == "txbxContent":
            self._boxes.append(element)
        elif name == "relIds" and (diagram := self._related.get(_value(element, "dm") or "")):
            self._boxes.append(self._parts.xml(diagram))  # SmartArt
        elif "/math}" in element.tag:
            return self._formula(element)
        else:
            return self._inside(element)
        return ""

    def _follow_field(self, mark: str | None) -> None:
        """Keep track of the open fields. Each has a code and then a result, and they may nest."""
        if mark == "begin":
            self._open_fields.append(True)
        elif mark == "separate":
            self._open_fields[-1:] = [False]
        else:
            del self._open_fields[-1:]

    def _formula(self, element: Element) -> str:
        name = _name(element)
        if name in ("d", "m", "mr", "eqArr", "oMathPara"):  # brackets, a matrix, and rows
            items = [self._text(one) for one in element if not _name(one).endswith("Pr")]
            if name != "d":
                return " ".join(items)
            between = _sign(element, "sepChr", "|")
            opening = _sign(element, "begChr", "(")
            closing = _sign(element, "endChr", ")")
            return opening + between.join(items) + closing
        text = self._inside(element)
        if name in _FORMULA_PARTS and text:
            return _FORMULA_PARTS[name].format(text if text.isalnum() else f"({text})")
        if name == "e" and _name(element.getparent()) in ("nary", "func"):
            return f" {text}"
        if name == "nary":
            return _sign(element, "chr", "∫") + text
        return f"√({text})" if name == "rad" else text


def _relationships(parts: Parts, source: str) -> dict[str, str]:
    """The names of the parts that a part links to, both by each link's id and by its type."""
    folder, _, file = source.rpartition("/")
    listing = parts.find(f"{folder}/_rels/{file}.rels")
    if not listing:
        return {}
    found = {}
    for link in parts.xml(listing):
        if target := parts.find(link.get("Target", ""), source):
            found[link.get("Id")] = found[link.get("Type", "").rpartition("/")[2]] = target
    return found


def _characters(element: Element) -> str:
    if _name(element) == "t":
        return element.text or ""
    if _name(element) != "sym":
        return _CHARACTERS[_name(element)]
    code = int(_value(element, "char") or "20", 16)
    if _value(element, "font") == "Symbol":
        return _SYMBOLS.get(chr(code % 256), " ")
    is_a_fonts_own_picture = code < 256 or 0xD800 <= code <= 0xF8FF
    return " " if is_a_fonts_own_picture else chr(code)


def _name(element: Element) -> str:
    """Return a tag without its namespace, which differs between the strict and usual formats."""
    return element.tag.rpartition("}")[2]


def _value(element: Element, attribute: str = "val") -> str | None:
    values = (value for key, value in element.items() if key.rpartition("}")[2] == attribute)
    return next(values, None)


def _is_on(switch: Element | None) -> bool:
    return switch is not None and _value(switch) not in ("0", "false", "off")


def _sign(formula: Element, which: str, usual: str) -> str:
    stated = formula.find(f"{{*}}{_name(formula)}Pr/{{*}}{which}")
    return usual if stated is None else _value(stated) or ""
