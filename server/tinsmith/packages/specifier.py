"""How code names a package, as in `npm:csv-parse@5/sync`."""

import re
from dataclasses import dataclass

from tinsmith.errors import Invalid

_NAME = r"[a-z\d][\w.-]*"
_SPECIFIER = re.compile(
    rf"(?P<package>npm:(?:@{_NAME}/)?{_NAME}|jsr:@{_NAME}/{_NAME})"
    r"(?:@(?P<versions>[\w.^~*-]+))?(?P<subpath>(?:/\w[\w.-]*)*)",
    re.ASCII,
)
_MAX_CHARS = 200


@dataclass(frozen=True)
class Specifier:
    package: str
    """The package's name with its registry, as in `npm:yaml`."""
    versions: str | None
    """A version, a range or a tag."""
    subpath: str

    @classmethod
    def parse(cls, text: str) -> "Specifier":
        if len(text) <= _MAX_CHARS and (match := _SPECIFIER.fullmatch(text)):
            return cls(**match.groupdict())
        hint = "Write npm:NAME or jsr:@SCOPE/NAME. A version and a path may follow: npm:csv-parse@5/sync."
        raise Invalid("bad_package", f"{text[:_MAX_CHARS]!r} does not name a package.", hint)

    def __str__(self) -> str:
        return self.package + (f"@{self.versions}" if self.versions else "") + self.subpath
