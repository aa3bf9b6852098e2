"""Resolving the keys, names, YouTube ids and numbers in a user's file to dataset keys."""

from collections.abc import Callable, Collection, Mapping, Sequence

from vsbench.core.errors import InputError
from vsbench.core.formatting import format_list
from vsbench.core.object_cache import cache_per_object
from vsbench.datasets.dataset import VIDEO_SUFFIX, Dataset, normalize_video_name

MatchPredicate = Callable[[str, str], bool]
"""Takes a name and a key. Returns whether the file's data for the name fits that key's video."""


def resolve_video_keys(
    dataset: Dataset,
    names: Collection[str],
    location: object,
    matches: MatchPredicate | None = None,
) -> dict[str, str]:
    """Map each of `names`, which come from one file or experiment, to a key of `dataset`.

    One video's name can be another's key, as when `video_0.mp4` became `video_1`. Then `names` must
    be valid either all as keys or all as video names. If both are, `matches` must exclude one.
    """
    candidates = {name: find_candidate_keys(dataset, name) for name in names}
    for name, keys in candidates.items():
        if not keys:
            raise InputError(
                f"{location}: {dataset.name} has no video {name!r}. Expected a key "
                f"({format_list(dataset, 3)}) or a video's name; `vsbench data check --per-video` "
                "lists both."
            )
    ambiguous_names = [name for name, keys in candidates.items() if len(keys) > 1]
    if not ambiguous_names:
        return {name: keys[0] for name, keys in candidates.items()}

    as_keys = {name: name for name in names if name in dataset}
    as_names = {
        name: keys[0] for name in names if len(keys := _find_keys_by_name(dataset, name)) == 1
    }
    mappings = [mapping for mapping in (as_keys, as_names) if len(mapping) == len(candidates)]
    if matches and len(mappings) > 1:
        mappings = [
            mapping for mapping in mappings if all(matches(*pair) for pair in mapping.items())
        ]
    if len(mappings) == 1:
        return mappings[0]
    name = ambiguous_names[0]
    raise InputError(
        f"{location}: {name!r} could be {' or '.join(candidates[name])}. Write keys with "
        f"their dataset, as in {dataset.name}/{candidates[name][0]}, or names with a suffix, as in "
        f"{name}.mp4."
    )


@cache_per_object
def find_candidate_keys(dataset: Dataset, name: str) -> Sequence[str]:
    """Return the keys of all videos that `name` can refer to."""
    prefix, _, basename = name.replace("\\", "/").rpartition("/")
    if prefix and basename in dataset:  # as in tvsum/video_1 or tvsum.h5/video_1
        return [basename]
    basename = basename.strip()
    name_matches = _find_keys_by_name(dataset, basename)
    if name_matches and VIDEO_SUFFIX.search(basename) and basename not in dataset:
        return name_matches
    key_matches = (
        [basename]
        if basename in dataset
        else _index_by_normalized_key(dataset).get(normalize_video_name(basename), [])
    )
    if keys := list(dict.fromkeys([*key_matches, *name_matches])):
        return keys
    return [f"video_{basename}"] if f"video_{basename}" in dataset else []


def _find_keys_by_name(dataset: Dataset, name: str) -> list[str]:
    return _index_by_normalized_name(dataset).get(normalize_video_name(name), [])


@cache_per_object
def _index_by_normalized_name(dataset: Dataset) -> dict[str, list[str]]:
    return _group_keys_by_name(dataset.read_video_names())


@cache_per_object
def _index_by_normalized_key(dataset: Dataset) -> dict[str, list[str]]:
    return _group_keys_by_name({key: key for key in dataset})


def _group_keys_by_name(names_by_key: Mapping[str, str]) -> dict[str, list[str]]:
    keys_by_name: dict[str, list[str]] = {}
    for key, name in names_by_key.items():
        keys_by_name.setdefault(normalize_video_name(name), []).append(key)
    return keys_by_name
