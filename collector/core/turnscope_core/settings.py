"""Finds and reads `turnscope.toml`. Each part of the product declares its own section."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from turnscope_core.errors import TurnscopeError

DEFAULT_STORE = ".turnscope"
FILE_NAME = "turnscope.toml"
TOP_LEVEL_KEYS = (
    "store",
    "attributes",
    "content",
    "dashboard",
    "incidents",
    "loops",
    "notify",
    "prices",
    "report",
    "retention",
    "serve",
)
# What is hard to see in a line that looks right.
_SLIPS = (
    ("\u00a0", "That line has a non-breaking space. Type an ordinary one."),
    ("[\u2018\u2019\u201c\u201d]", "That line has curly quotes. Type straight ones."),
    (r'"[^"]*\\', "Put text that has backslashes in single quotes."),
)

T = TypeVar("T")


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Base of a settings section: a misspelt key is refused, not ignored."""


@dataclass(frozen=True)
class Settings:
    values: Mapping[str, Any] = field(default_factory=dict)
    path: Path | None = None

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Settings":
        """Read `path`, else `$TURNSCOPE_CONFIG`, else `./turnscope.toml` if there is one."""
        named = path or os.environ.get("TURNSCOPE_CONFIG")
        file = Path(named or FILE_NAME).expanduser().absolute()
        if not named and not file.exists():
            return cls()
        values = _read_toml(file)
        for key in values.keys() - TOP_LEVEL_KEYS:
            raise TurnscopeError(f"{file} has an unknown key `{key}`. {_hint(key, TOP_LEVEL_KEYS)}")
        return cls(values, file)

    def section(self, name: str, shape: type[T]) -> T:
        """One section, checked against `shape`. An absent section gives the defaults."""
        try:
            return msgspec.convert(self.values.get(name, {}), shape)
        except msgspec.ValidationError as error:
            fault = str(error).replace("`$", f"`{name}")
            hint = _advice(fault, msgspec.inspect.type_info(shape))
            raise TurnscopeError(
                f"{self.path or FILE_NAME}, section [{name}]: {fault}. {hint}"
            ) from None

    def store_location(self, given: str | os.PathLike[str] | None = None) -> str:
        """The argument, else `$TURNSCOPE_STORE`, else the file's `store`, else `.turnscope`."""
        if named := given or os.environ.get("TURNSCOPE_STORE"):
            return os.fspath(named)
        if "store" not in self.values:
            return DEFAULT_STORE
        configured = self.section("store", str)
        if not configured.strip() or any(control in configured for control in "\b\t\n\f\r"):
            raise TurnscopeError(
                f"{self.path or FILE_NAME}: `store` is {configured!r}, which is no path. "
                "Name a folder, in single quotes if it has backslashes."
            )
        if "://" in configured or self.path is None:
            return configured
        return str(self.path.parent / Path(configured).expanduser())


def _hint(key: str, known: Sequence[str]) -> str:
    close = get_close_matches(key, [each for each in known if each != key], n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(known)}."


def _advice(fault: str, shape: msgspec.inspect.Type) -> str:
    parts = list(_parts(shape))
    if unknown := re.search(r"unknown field `(.*?)`", fault):
        return _hint(unknown[1], list(dict.fromkeys(key for key, _ in parts if key)))
    if choice := re.search(r"Invalid enum value .*\.(\w+)(\[\d+\])?`$", fault):
        for key, part in parts:
            if key == choice[1] and isinstance(part, msgspec.inspect.LiteralType):
                return f"The choices are {', '.join(map(str, part.values))}."
    return "Correct it and run again."


def _parts(
    shape: msgspec.inspect.Type, key: str = ""
) -> Iterator[tuple[str, msgspec.inspect.Type]]:
    """Each type in a section and in the tables inside it, with the key that it stands under."""
    yield key, shape
    if isinstance(shape, msgspec.inspect.CollectionType):
        yield from _parts(shape.item_type, key)
    elif isinstance(shape, msgspec.inspect.UnionType):
        for member in shape.types:
            yield from _parts(member, key)
    elif isinstance(shape, msgspec.inspect.StructType):
        for each in shape.fields:
            yield from _parts(each.type, each.encode_name)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        data = file.read_bytes()
        # Windows editors add a byte-order mark, and PowerShell's `>` writes UTF-16.
        is_utf16 = data[:2] in (b"\xff\xfe", b"\xfe\xff")
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        return tomllib.loads(re.sub("\r(?!\n)", "\n", text))
    except OSError as error:
        raise TurnscopeError(
            f"Cannot read the settings in {file}: {error.strerror}. "
            "Check --config and TURNSCOPE_CONFIG."
        ) from None
    except UnicodeDecodeError:
        raise TurnscopeError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        step = _syntax_step(text, str(error))
        raise TurnscopeError(f"{file} is not valid TOML: {error}. {step}") from None


def _syntax_step(text: str, fault: str) -> str:
    """Never quotes the line, which may hold a secret."""
    place = re.search(r"at line (\d+)", fault)
    line = re.split("\r\n?|\n", text)[int(place[1]) - 1] if place else ""
    return next((step for sign, step in _SLIPS if re.search(sign, line)), "Correct that line.")
