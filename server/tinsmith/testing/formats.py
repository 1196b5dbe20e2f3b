"""Replacing the values of named fields, in each format that APIs are spoken to in."""

import base64
import csv
import io
import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus, unquote_plus
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from tinsmith.testing.rows import Columns, cells_of, columns_near, columns_of, is_pair

_PARAMETER = re.compile(r"(?<![^?&#])([^?&#=\s]++)=([^&#\s<>\"]++)")
_FORM = re.compile(r"[^\s=&<>?/;]++=[^\s;]*+\s*")
_PART = re.compile(r'(?is)(\r\ncontent-disposition: form-data; name="([^"]*)".*?\r\n\r\n)(.*)')
_JSON_LINE = re.compile(r"(?m)^(data: ?)?([\[{][^\r\n]*)")
_XML_DECLARATION = re.compile(r"<\?xml[^>]*>\s*")
# A name that a value follows, but for one in a URL.
_LABEL = r"""(?m)(?<![\w?&-])%s[\\"']* *(?:[:=,;|\t<>\r]|$|\w+=)"""
_GRAPHQL = re.compile(r"\s*(?:(?:query|mutation|subscription)\b[^{]*)?\{\s*[\w.]")
_TEXT = r'"(?:[^"\\]|\\.)*+"'
_ARGUMENT = re.compile(
    rf'(?<![\w$])(\w++)\s*:\s*(?:\$(?P<variable>\w+)|(?P<literal>""".*?"""|{_TEXT}|-?[0-9][0-9.]*'
    rf"|\[(?:{_TEXT}|[^][{{}}\"])*+\]|\{{(?:{_TEXT}|[^{{}}\"])*+\}}))",
    re.DOTALL,
)
_SCALAR = re.compile(rf'"""(.*?)"""|({_TEXT})|(?<![\w$])-?[0-9][0-9.]*', re.DOTALL)
_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]{12,}+={0,2}\s*")
# Each format but base64 needs one of these, so other text has no fields.
_SYNTAX = re.compile(r'[\[{"<=\n\ufeff]')
_LABEL_KEYS = ("name", "key", "field")
_DELIMITERS = ",;\t|"


class Fields:
    """Each method gives back what it was given, with `stand_in(text)` for the text in a named field.

    A document that has such a field is spelled out anew, so two that differ only there come out the same.
    """

    def __init__(self, names: Collection[str], stand_in: Callable[[str], str]) -> None:
        self._names = {name.casefold() for name in names}
        self._stand_in = stand_in
        self._hits = 0
        self.found: set[str] = set()
        self.out_of_reach: set[str] = set()
        """The named fields that seem to be in a body whose format cannot be read."""

    def in_body(self, text: str) -> str:
        if (hidden := self._in_document(text)) is not None:
            return hidden
        rest = _JSON_LINE.sub(lambda line: line[0] if self._in_json(line[2]) is None else "", text).casefold()
        self.out_of_reach.update(name for name in self._names if re.search(_LABEL % re.escape(name), rest))
        return self._in_other_text(text)

    def in_data(self, value: Any, *, hidden: bool = False, columns: Columns | None = None) -> Any:
        """Mask JSON data. With `hidden`, all of it is masked. `columns` are those of any rows in it."""
        if isinstance(value, dict):
            return self._in_object(value, hidden, columns)
        if isinstance(value, list):
            return self._in_list(value, hidden, columns)
        if isinstance(value, str):
            return self._hide(value) if hidden else self._in_string(value)
        return (False if isinstance(value, bool) else 0) if hidden and value else value

    def _in_string(self, text: str) -> str:
        """Mask a string of the data, which may be a document or a URL in turn."""
        if _SYNTAX.search(text) or _BASE64.fullmatch(text):
            return self._in_document(text) or self._in_other_text(text)
        return text

    def _in_object(self, fields: dict[str, Any], hidden: bool, columns: Columns | None) -> dict[str, Any]:
        """Mask an object.

        It may hold a table, be a pair like `{"name": "email", "value": ...}`, or be GraphQL.
        """
        columns = columns_near(fields, self._names_column) or columns
        labels = (label for key, label in fields.items() if key.lower() in _LABEL_KEYS)
        is_one_field = any(isinstance(label, str) and self._names_column(label) for label in labels)
        if isinstance(query := fields.get("query"), str) and isinstance(fields.get("variables"), dict):
            named = {found["variable"] for found in _ARGUMENT.finditer(query) if self._names_column(found[1])}
            variables = fields["variables"].items()
            fields = fields | {
                "variables": {k: self._in_cell(v) if k in named else v for k, v in variables},
            }
        return {
            key: self._in_cell(inner)
            if is_one_field and key.lower() in ("value", "values")
            else self.in_data(inner, hidden=self._is_named(key) or hidden, columns=columns)
            for key, inner in fields.items()
        }

    def _in_list(self, items: list[Any], hidden: bool, columns: Columns | None) -> list[Any]:
        if not hidden and is_pair(items, self._names_column):
            return [items[0], self._in_cell(items[1])]
        if items and not is_pair(cells_of(items[0]) or [], self._names_column):
            columns = columns_of(items[0], self._names_column) or columns
        return [self._in_item(item, hidden, columns) for item in items]

    def _in_item(self, item: Any, hidden: bool, columns: Columns | None) -> Any:
        cells = cells_of(item)
        if hidden or not columns or not cells:
            return self.in_data(item, hidden=hidden, columns=columns)
        if cells == columns.header:
            return item
        row = [self._in_cell(c) if at in columns.hidden else self.in_data(c) for at, c in enumerate(cells)]
        return dict.fromkeys(item, row) if isinstance(item, dict) else row

    def _in_cell(self, value: Any) -> Any:
        """Mask a value whose field is named by something other than its key."""
        self._hits += 1
        self.found |= self._names
        return self.in_data(value, hidden=True)

    def _names_column(self, name: str) -> bool:
        return bool(self._named_in(name))

    def in_header(self, line: str) -> str:
        name, _, value = line.partition(": ")
        return f"{name}: {self.in_data(value, hidden=self._is_named(name))}"

    def in_url(self, text: str) -> str:
        """Mask the parameters of a URL, or of each URL that the text holds."""
        path, mark, query = text.partition("?")
        return self._in_parameters(path) + mark + self._in_parameters(query)

    def _in_parameters(self, text: str) -> str:
        def parameter(found: re.Match[str]) -> str:
            name, value = map(unquote_plus, found.groups())
            hits = self._hits
            hidden = self._hide(value) if self._is_named(name) else self._in_json(value)
            return f"{found[1]}={quote_plus(hidden)}" if hidden and hits < self._hits else found[0]

        return _PARAMETER.sub(parameter, text) if "=" in text else text

    def _in_document(self, text: str) -> str | None:
        """Mask text in the first format that can read it. None if no format can."""
        bare = text.removeprefix("\ufeff")
        readers = self._in_json, self._in_graphql, self._in_xml, self._in_multipart, self._in_base64
        for read in (*readers, self._in_form, self._in_table):
            hits = self._hits
            if (hidden := read(bare)) is not None:
                return text if hits == self._hits else text.removesuffix(bare) + hidden
        return None

    def _in_json(self, text: str) -> str | None:
        with suppress(ValueError, RecursionError):
            if text.lstrip().startswith(("{", "[", '"')):
                hidden = json.dumps(self.in_data(json.loads(text)), ensure_ascii=False, separators=(",", ":"))
                return hidden.encode(errors="backslashreplace").decode()  # half a pair stays an escape
        return None

    def _in_graphql(self, text: str) -> str | None:
        """Mask the values that a GraphQL document spells out for its arguments."""

        def scalar(found: re.Match[str]) -> str:
            if not found[0].startswith('"'):
                return "0"
            value = found[1] if found[2] is None else json.loads(found[2], strict=False)
            return json.dumps(self._hide(value))

        def argument(found: re.Match[str]) -> str:
            if not (literal := found["literal"]):
                return found[0]
            named = self._is_named(found[1])
            inner = _SCALAR.sub(scalar, literal) if named else _ARGUMENT.sub(argument, literal)
            return found[0].removesuffix(literal) + inner

        with suppress(ValueError):
            return _ARGUMENT.sub(argument, text) if _GRAPHQL.match(text) else None
        return None

    def _in_base64(self, text: str) -> str | None:
        """Mask base64 that encodes a document."""
        with suppress(ValueError):
            if _BASE64.fullmatch(text) and (hidden := self._in_document(base64.b64decode(text).decode())):
                return base64.b64encode(hidden.encode()).decode()
        return None

    def _in_other_text(self, text: str) -> str:
        """Mask the URLs in any text, and its lines of JSON, as in server-sent events."""
        text = _JSON_LINE.sub(lambda line: (line[1] or "") + (self._in_document(line[2]) or line[2]), text)
        return self.in_url(text)

    def _in_form(self, text: str) -> str | None:
        return self._in_parameters(text) if _FORM.fullmatch(text) else None

    def _in_multipart(self, text: str) -> str | None:
        def part(found: re.Match[str]) -> str:
            return found[1] + (self._hide if self._is_named(found[2]) else self.in_body)(found[3])

        boundary = "\r\n" + text.partition("\r\n")[0]
        if not (boundary.startswith("\r\n--") and text.rstrip().endswith(f"{boundary}--")):
            return None
        parts = f"\r\n{text}".split(boundary)
        found = [_PART.fullmatch(each) for each in parts[1:-1]]
        if not all(found):
            return None
        return boundary.join(["", *(part(each) for each in found if each), parts[-1]]).removeprefix("\r\n")

    def _in_table(self, text: str) -> str | None:
        """Mask CSV, if its first line names a field."""
        first, newline, _ = text.partition("\n")
        if not newline or first.startswith(("{", "[", "<")):
            return None
        delimiter = max(_DELIMITERS, key=first.count)
        with suppress(csv.Error):
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
            header = next(reader)
            if named := {column for column, name in enumerate(header) if self._is_named(name.strip(' "'))}:
                table = io.StringIO()
                csv.writer(
                    table,
                    delimiter=delimiter,
                    lineterminator="\r\n" if first.endswith("\r") else "\n",
                    quoting=csv.QUOTE_ALL if first.startswith('"') else csv.QUOTE_MINIMAL,
                ).writerows([header, *(self._in_row(row, named, len(header)) for row in reader)])
                return table.getvalue() if text.endswith("\n") else table.getvalue().rstrip("\r\n")
        return None

    def _in_row(self, row: list[str], named: set[int], width: int) -> list[str]:
        if len(row) != width and "".join(row).strip():
            raise csv.Error("its cells are not under their columns")
        return [self.in_data(cell, hidden=column in named) for column, cell in enumerate(row)]

    def _in_xml(self, text: str) -> str | None:
        with suppress(ExpatError, ValueError, RecursionError):
            root = (
                minidom.parseString(text.lstrip()).documentElement if text.lstrip().startswith("<") else None
            )
            if root and root.tagName.lower() != "html":  # where a label stands beside its value
                self._in_element(root, hidden=False)
                declaration = _XML_DECLARATION.match(text)
                return (declaration[0] if declaration else "") + root.toxml()
        return None

    def _in_element(self, element: minidom.Element, *, hidden: bool) -> None:
        """Mask an XML element in place. It is named by its tag, or as in `<field name="email">`."""
        hidden = (
            self._is_named(element.localName or "") or self._is_named(element.getAttribute("name")) or hidden
        )
        for name, value in element.attributes.items():
            if name != "name" or not self._is_named(value):
                inner = self._is_named(name.rpartition(":")[2]) or (hidden and not name.startswith("xmlns"))
                element.setAttribute(name, self.in_data(value, hidden=inner))
        for child in element.childNodes:
            if isinstance(child, minidom.Element):
                self._in_element(child, hidden=hidden)
            elif isinstance(child, minidom.CharacterData) and child.data.strip():
                child.data = self.in_data(child.data, hidden=hidden)

    def _is_named(self, name: str) -> bool:
        named = self._named_in(name)
        self.found |= named
        self._hits += len(named)
        return bool(named)

    def _named_in(self, name: str) -> set[str]:
        """The named fields that occur in a name.

        Forms and tables nest by `owner[email]` and `owner.email`.
        """
        name = name.casefold()
        return self._names.intersection([name, *re.split(r"[\[\].]", name)])

    def _hide(self, value: str) -> str:
        return value and self._stand_in(value)
