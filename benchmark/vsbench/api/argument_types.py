"""The types of the arguments that several public functions accept."""

from collections.abc import Mapping

from vsbench.datasets.dataset import Dataset
from vsbench.methods.loader import Reference
from vsbench.options.parsers import OneOrMany, PathArg

type DatasetsArg = OneOrMany[str | Dataset] | Mapping[str, PathArg | None]
"""NAME=FILE strings, loaded datasets, or a mapping of names to files."""
type MethodsArg = OneOrMany[Reference]
"""Names, `file.py:Class` or `module:Class` strings, or classes."""
type OverridesArg = Mapping[str, object] | OneOrMany[str]
"""Config values by key, or KEY=VALUE strings."""
