"""Validates TOML files against a pydantic model: studies, tables and cluster settings."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from vsbench.core.errors import InputError, validate_choice
from vsbench.io.text_files import read_toml

ERROR_MESSAGES = {
    "invalid-json-value": "a date or time is not a valid config value; put it in quotes"
}


class StrictModel(BaseModel):
    """A TOML table in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: object) -> object:
        if isinstance(table, dict):
            for key in table:
                validate_choice(key, cls.model_fields, "key")
        return table


def read_toml_model[Model: StrictModel](path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate(read_toml(path))
    except ValidationError as error:
        first_error = error.errors()[0]
        # pydantic adds the types that it tried, such as `list[json-or-python[...]]`.
        keys = (part + 1 if isinstance(part, int) else part for part in first_error["loc"])
        key_path = ".".join(str(key) for key in keys if "[" not in str(key))
        cause = ERROR_MESSAGES.get(first_error["type"], first_error["msg"]).removeprefix(
            "Value error, "
        )
        location = f"{path}: {key_path}" if key_path else path
        raise InputError(f"{location}: {cause.removesuffix('.')}.") from None
