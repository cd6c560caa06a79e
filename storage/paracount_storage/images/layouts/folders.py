"""What lies below one input, and which of its files no layout has taken yet."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from paracount_storage.errors import InputError, reading
from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.formats import KINDS, is_image
from paracount_storage.images.indexes import inner_path
from paracount_storage.images.layouts.other_files import has_readable_copy, is_picture, is_thumbnail
from paracount_storage.images.names import valid_text
from paracount_storage.phrases import NOT_A_PICTURE
from paracount_storage.results.folder import LABELS, OVERLAYS, is_results_folder

_INDEX = re.compile(r"index(\.idx|\.ref)?\.xml|measurement(data\.mlf|detail\.mrf)|.*\.(htd|mes)", re.IGNORECASE)
_JUNK_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


@dataclass
class Listing:
    """`images` is by folder and then by name."""

    images: dict[Path, dict[str, ImageFile]] = field(default_factory=dict)
    stores: list[Path] = field(default_factory=list)
    indexes: list[Path] = field(default_factory=list)
    # Pictures of kinds that no reader opens.
    unreadable: list[Path] = field(default_factory=list)
    left_out: dict[Path, str] = field(default_factory=dict)
    # By folder, the input that it was found under.
    roots: dict[Path, Path] = field(default_factory=dict)

    def add(self, path: Path, axes: str | None) -> None:
        with reading(path.name):
            if not path.exists():
                raise InputError(f"{path} does not exist")
            if path.is_dir() and not is_store(path):
                self._walk(path, path, axes, set())
            elif path.is_dir():
                self._note(path.parent, path.parent)
                self.stores.append(path)
            elif is_image(path.name):
                self._note(path.parent, path.parent)[path.name] = ImageFile(path, axes)
            elif _INDEX.fullmatch(path.name):
                self._walk(path.parent, path.parent, axes, set())
            elif is_picture(path):
                self._note(path.parent, path.parent)
                self.unreadable.append(path)
            else:
                raise InputError(f"{path.name} is not a kind of image that paracount reads: {KINDS}")
        self.stores, self.indexes = list(dict.fromkeys(self.stores)), list(dict.fromkeys(self.indexes))

    def _note(self, folder: Path, root: Path) -> dict[str, ImageFile]:
        self.roots.setdefault(folder, root)
        return self.images.setdefault(folder, {})

    def _walk(self, folder: Path, root: Path, axes: str | None, visited: set[Path]) -> None:
        if folder.resolve() in visited:
            return
        if folder.name in (OVERLAYS, LABELS) and is_results_folder(folder.parent):
            self.left_out[folder] = "written by paracount"
            return
        visited.add(folder.resolve())
        with reading(folder.name), os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith("."))
        images, others = self._note(folder, root), []
        for name, is_folder in entries:
            if is_folder and is_store(folder / name):
                self.stores.append(folder / name)
            elif is_folder:
                if name not in _JUNK_FOLDERS:
                    self._walk(folder / name, root, axes, visited)
            elif is_image(name):
                images[name] = ImageFile(folder / name, axes)
            elif _INDEX.fullmatch(name):
                self.indexes.append(folder / name)
            else:
                others.append(folder / name)
        stems = {file.stem.casefold() for file in images.values()}
        for file in [file for file in images.values() if is_thumbnail(file, stems)]:
            self.leave_out(file.path, "a thumbnail")
        for path in others:
            if not is_picture(path):
                self.left_out[path] = NOT_A_PICTURE
            elif has_readable_copy(path, stems):
                self.left_out[path] = "read from the copy beside it"
            else:
                self.unreadable.append(path)

    def named_indexes(self, pattern: str) -> Iterator[Path]:
        return (path for path in self.indexes if re.fullmatch(pattern, path.name, re.IGNORECASE))

    def remove(self, path: Path) -> None:
        self.images.get(path.parent, {}).pop(path.name, None)

    def leave_out(self, path: Path, reason: str) -> None:
        self.remove(path)
        self.left_out[path] = reason

    def plate_prefix(self, folder: Path, label: str) -> str:
        """What goes before a plate that a condition names, so that those of two subfolders stay apart."""
        return "" if self.roots[folder] == folder else f"{label}/"

    def below_input(self, path: Path) -> Path:
        """Without the folders above the input, which may name a patient."""
        return Path(valid_text(str(path.relative_to(self.roots.get(path.parent, path.parent)))))


@dataclass
class IndexedFiles:
    """Finds what an index names among the files listed below its folder, and so can never reach any other."""

    listing: Listing
    index: Path

    @cached_property
    def _files(self) -> dict[str, ImageFile]:
        found: dict[str, ImageFile] = {}
        # The images may be in a subfolder that the index does not mention. The nearest win.
        for folder in sorted(self.listing.images, key=lambda folder: -len(folder.parts)):
            if folder.is_relative_to(self.index.parent):
                parts = folder.relative_to(self.index.parent).parts
                prefixes = [parts, parts[1:]] if parts and parts[0].casefold() in ("image", "images") else [parts]
                for name, file in self.listing.images[folder].items():
                    found |= {"/".join((*prefix, name)).casefold(): file for prefix in prefixes}
        return found

    def take(self, text: str) -> ImageFile | str:
        """The file, or why there is none."""
        file = self._files.get(text.casefold()) or self._files.get(str(inner_path(text, self.index.name)).casefold())
        if file is None:
            return f"{text} is absent, though {self.index.name} lists it"
        self.listing.remove(file.path)
        return file


def is_store(path: Path) -> bool:
    return path.suffix.lower() == ".zarr" or (path / "zarr.json").exists() or (path / ".zgroup").exists()


def folder_labels(roots: dict[Path, Path]) -> dict[Path, str]:
    """By folder, the name that its plate has unless the files give one: its path below the input."""
    labels = {
        folder: root.name if folder == root else folder.relative_to(root).as_posix() for folder, root in roots.items()
    }
    # Two inputs can have folders of one name, and must not pool their wells.
    while repeated := {label for label, count in Counter(labels.values()).items() if count > 1}:
        for folder, label in labels.items():
            if label in repeated:
                labels[folder] = Path(*folder.parts[-len(Path(label).parts) - 1 :]).as_posix()
    return {folder: valid_text(label) for folder, label in labels.items()}
