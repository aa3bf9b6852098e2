"""Declares each option once, as a dataclass field that carries its flag, help and parser.

An option group is a dataclass, and a command's options class inherits the groups that apply to it.
The command line is generated from those fields. A public function lists the same options in its
signature, for editors and type checkers, and `tests/test_api.py` checks that the two agree.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, wraps
from textwrap import TextWrapper
from typing import Any, ClassVar, Self, cast

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.options.parsers import Parser

DEFAULT_PANEL = "Options"


@dataclass(frozen=True)
class OptionDeclaration:
    flag: str
    metavar: str
    help: str
    parse: Parser[object]
    default: object
    field_name: str = ""
    panel: str = DEFAULT_PANEL
    """The heading under which `--help` lists the option."""

    @property
    def is_switch(self) -> bool:
        return isinstance(self.default, bool)

    @property
    def is_repeatable(self) -> bool:
        return isinstance(self.default, tuple | dict)


def declare_option(
    flag: str, metavar: str, help: str, parse: Parser[object], default: object = None
) -> Any:  # like `dataclasses.field`, so that it fits a field of any type
    declaration = OptionDeclaration(flag, metavar, help, parse, default)
    return field(default_factory=lambda: default, metadata={"declaration": declaration})


@dataclass(frozen=True)
class Options:
    panel: ClassVar[str] = DEFAULT_PANEL
    """The `--help` heading of the options that this class declares. It is not inherited."""
    excluded_fields: ClassVar[tuple[str, ...]] = ()
    """Inherited options that this command does not accept."""
    keyword_names: ClassVar[Mapping[str, str]] = {}
    """The Python keyword of each field whose keyword differs from its name."""

    explicit_names: frozenset[str] = frozenset()
    """The fields that the user set. A switch counts only if it differs from its default."""

    @classmethod
    @cache
    def get_declarations(cls) -> Mapping[str, OptionDeclaration]:
        """Return the declarations of the accepted options, by Python keyword."""
        panels = {
            name: vars(group).get("panel", DEFAULT_PANEL)
            for group in reversed(cls.__mro__)
            for name in inspect.get_annotations(group)
        }
        return {
            cls.keyword_names.get(option.name, option.name): replace(
                option.metadata["declaration"], field_name=option.name, panel=panels[option.name]
            )
            for option in fields(cls)
            if option.metadata and option.name not in cls.excluded_fields
        }

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, object]) -> Self:
        """Validate and parse `keywords`. A value of None selects the default."""
        declarations = cls.get_declarations()
        _reject_unknown_keywords(keywords, declarations, "This command")
        values: dict[str, Any] = {}
        for keyword, value in keywords.items():
            if value is not None:
                option = declarations[keyword]
                parsed = option.parse(value, option.flag)
                if not (option.is_switch and parsed == option.default):
                    values[option.field_name] = parsed
        return cls(explicit_names=frozenset(values), **values)

    @classmethod
    def select_keywords(cls, arguments: Mapping[str, object]) -> dict[str, object]:
        """Return the options that are not None among `arguments`, a public function's locals."""
        return {
            keyword: arguments[keyword]
            for keyword in cls.get_declarations()
            if arguments[keyword] is not None
        }

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, object]) -> Self:
        """Parse the options among `arguments`, a public function's locals."""
        return cls.from_keywords(cls.select_keywords(arguments))


def bind_options[Function: Callable[..., Any]](
    options_class: type[Options],
) -> Callable[[Function], Function]:
    """Return a decorator for a public function whose signature lists `options_class`'s options.

    The decorated function raises InputError for an unknown keyword, and its docstring gains each
    option's help. A keyword-only parameter that the caller omits reaches the body as None, so
    `explicit_names` is the same as on the command line.
    """
    declarations = options_class.get_declarations()

    def decorate(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        accepted = [item.name for item in parameters if item.kind is not item.VAR_POSITIONAL]
        omitted = {item.name: None for item in parameters if item.kind is item.KEYWORD_ONLY}

        @wraps(function)
        def call_function(*arguments: object, **keywords: object) -> object:
            _reject_unknown_keywords(keywords, accepted, function.__name__)
            return function(*arguments, **(omitted | keywords))

        call_function.__doc__ = f"{inspect.getdoc(function)}\n\n{_format_help(declarations)}"
        call_function.options_class = options_class  # type: ignore[attr-defined]
        return cast(Function, call_function)

    return decorate


def _reject_unknown_keywords(
    keywords: Collection[str], accepted: Collection[str], subject: str
) -> None:
    if unknown := [keyword for keyword in keywords if keyword not in accepted]:
        raise InputError(
            f"{subject} has no option {format_list(unknown)}. "
            f"Its options are: {format_list(sorted(accepted), 40)}."
        )


def _format_help(declarations: Mapping[str, OptionDeclaration]) -> str:
    wrapper = TextWrapper(
        92, initial_indent="  ", subsequent_indent=" " * 6, break_on_hyphens=False
    )
    entries = (
        wrapper.fill(f"{keyword} ({option.flag}): {option.help}")
        for keyword, option in declarations.items()
    )
    return "\n".join(["Options:", *entries])
