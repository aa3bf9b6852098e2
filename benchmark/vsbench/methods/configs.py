"""Validating a method's config, and writing it as `--set` takes it."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath

from pydantic import BaseModel, JsonValue, ValidationError

from vsbench.core.errors import InputError, validate_choice
from vsbench.core.method import Method
from vsbench.core.settings import format_value


class ResolvedConfig(BaseModel):
    values: dict[str, JsonValue]
    changes: dict[str, JsonValue]
    """Where `values` differ from the defaults."""
    path_keys: list[str]
    """The keys whose value is a `Path`."""


def resolve_config(
    cls: type[Method], name: str, overrides: Mapping[str, object], demo: bool
) -> ResolvedConfig:
    """Apply the class's `demo` overrides if `demo`, then those `overrides` whose keys it has."""
    base = dict(cls.demo) if demo else {}
    overrides = {key: value for key, value in overrides.items() if key in cls.Config.model_fields}
    config = _validate(cls, name, base | overrides)
    values = _dump(config)
    _validate(cls, name, values)  # pydantic has not validated the defaults
    try:
        defaults = _dump(_validate(cls, name, base))
    except InputError:  # some key has no default
        defaults = {key: value for key, value in values.items() if key not in overrides}
    return ResolvedConfig(
        values=values,
        changes={key: value for key, value in values.items() if value != defaults.get(key, ...)},
        path_keys=[key for key, value in config if isinstance(value, PurePath) and key in values],
    )


def validate_keys(keys: Iterable[str], valid_keys: Iterable[str], method_names: str) -> None:
    for key in keys:
        validate_choice(key, sorted(valid_keys), f"config key of {method_names}")


def _validate(cls: type[Method], name: str, values: Mapping[str, object]) -> BaseModel:
    try:
        return cls.Config(**values)
    except ValidationError as error:
        fault = error.errors()[0]
        setting = ""
        if fault["loc"]:
            key = str(fault["loc"][0])
            setting = f" {key}={format_value(values[key])}" if key in values else f" {key}"
        raise InputError(f"The config of {name} cannot take{setting}: {fault['msg']}.") from None


def _dump(config: BaseModel) -> dict[str, JsonValue]:
    """Return `config` as JSON values, with sets sorted."""
    values = config.model_dump(mode="json")
    sets = [key for key, value in config if isinstance(value, set | frozenset) and key in values]
    return values | {key: sorted(values[key], key=format_value) for key in sets}
