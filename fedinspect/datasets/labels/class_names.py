"""Matches a plant's class names to the use case's."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from fedinspect.errors import UserError
from fedinspect.usecase import name_key, read_yaml

_MAP_FILES = ("class_map.yaml", "class_map.yml")
IGNORED = -1
GOOD_NAMES = frozenset(
    {"ok", "okay", "good", "pass", "passed", "normal", "io", "gut", "no_defect", "defect_free"}
)


def word_key(word: str) -> str:
    """Return the form in which grades are compared: `n. i. O.` is `nio`."""
    return name_key(re.sub(r"(?<=[^\W\d])\.[ _]?", "", word))


def stated_renames(root: Path, renames: Mapping[str, str]) -> dict[str, str]:
    """Return the folder's own map with the given one over it, by the key of the plant's name."""
    stored = {
        ours: theirs
        for file in sorted(root.glob("[Cc][Ll][Aa][Ss][Ss]?[Mm][Aa][Pp].*"))
        if name_key(file.name) in _MAP_FILES
        for ours, theirs in read_yaml(file).items()
    }
    return {name_key(ours): str(theirs) for ours, theirs in {**stored, **renames}.items()}


class ClassMatcher:
    """With no classes given, it collects the names that it meets."""

    def __init__(self, classes: Sequence[str] | None, renames: Mapping[str, str], root: Path) -> None:
        self.classes = list(classes or ())
        self._collects = classes is None
        self._met: dict[str, int | None] = {}
        self._indices = {name_key(name): index for index, name in enumerate(self.classes)}
        self._renames = stated_renames(root, renames)
        for ours, theirs in self._renames.items():
            if theirs and not self._collects and name_key(theirs) not in self._indices:
                raise UserError(
                    f"'{ours}' is mapped to '{theirs}', which is not among the use case's "
                    f"classes: {', '.join(self.classes)}."
                )

    def means_good(self, tag: str) -> bool:
        """Tell whether a tag on a whole image says that it is free of defects, or is to be ignored."""
        return word_key(self._renames.get(name_key(tag), tag)) in (*GOOD_NAMES, "")

    def index(self, name: str) -> int | None:
        """Return the class's position, `IGNORED` if it is mapped to nothing, or None if unknown."""
        if name not in self._met:
            self._met[name] = self._match(name)
        return self._met[name]

    def _match(self, name: str) -> int | None:
        name = self._renames.get(name_key(name), name).strip()
        if not name:
            return IGNORED
        if self._collects and name_key(name) not in self._indices:
            self._indices[name_key(name)] = len(self.classes)
            self.classes.append(name)
        return self._indices.get(name_key(name))


def unknown_class(name: str, files: Sequence[Path]) -> str:
    others = f" (and {len(files) - 1} more files)" if len(files) > 1 else ""
    hint = " Ids alone never match: add the export's classes.txt or data.yaml." * name.isdecimal()
    return (
        f"{files[0]}{others}: the use case has no class '{name}'.{hint} "
        f"Map it with --map '{name}=CLASS', or ignore it with --map '{name}='."
    )
