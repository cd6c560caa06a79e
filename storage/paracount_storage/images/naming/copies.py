"""Files that were made from other files of the input: masks, merged channels, exports and plain copies."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from pathlib import Path

from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.formats import FORMATS, format_of
from paracount_storage.images.naming.likeness import Likeness, Thumbnails, has_channels
from paracount_storage.images.naming.parts import Role, split_name

_EDGES = r"(?<![^\W\d_]){}(?![^\W\d_])"
_MERGED = re.compile(_EDGES.format(r"(overlays?|merged?|composite|montage|rgb|c[0-9]([+-][0-9])+$)"), re.IGNORECASE)
_MASK = re.compile(
    _EDGES.format(r"(cp_)?((?<!cell )masks?|labels?|seg|segment\w*|outlines?|flows|output|probabilit\w+|rois)"),
    re.IGNORECASE,
)
_SEPARATOR = re.compile(r"[_\- .(]+")
# The reason given for a file that is a further channel of the one whose name it extends.
FURTHER_CHANNEL = ""
_IS_MASK = "a mask or other result of an analysis, not a micrograph"
_SAMPLED = 3

Judge = Callable[[ImageFile], str | None]


def derived_files(images: Mapping[Path, Collection[ImageFile]], named: Collection[str]) -> dict[ImageFile, str]:
    """Why each is left out, or `FURTHER_CHANNEL`. No file is left out for a word that the user named as a channel."""
    thumbnails, channel_words = Thumbnails(), {name.casefold() for name in named}
    reasons: dict[ImageFile, str] = {}
    for folder, files in images.items():
        if _MERGED.fullmatch(folder.name) or _MASK.fullmatch(folder.name):
            nearby = [other for other in images if other != folder and folder.parent in (other, other.parent)]
            originals = [file for other in nearby for file in images[other]]
            reasons |= dict(_by_words(dict.fromkeys(files, folder.name), originals, channel_words, thumbnails))
    for files in images.values():
        words = {file: match[0] for file in files if (match := _MASK.search(file.stem) or _MERGED.search(file.stem))}
        reasons |= dict(_by_words(words, [file for file in files if file not in words], channel_words, thumbnails))
        reasons |= dict(_other_formats([file for file in files if file not in reasons], thumbnails))
        reasons |= dict(_extended_names([file for file in files if file not in reasons], named, thumbnails))
    return reasons


def _judged(kinds: Iterable[Sequence[ImageFile]], judge: Judge) -> Iterator[tuple[ImageFile, str]]:
    """Files of a kind are named alike. If a few of them get one verdict, it holds for all."""
    for files in kinds:
        verdicts = {judge(file) for file in files[:: -(-len(files) // _SAMPLED)]}
        for file in files:
            if (reason := next(iter(verdicts)) if len(verdicts) == 1 else judge(file)) is not None:
                yield file, reason


def _by_words(
    words: Mapping[ImageFile, str],
    originals: Sequence[ImageFile],
    channel_words: Collection[str],
    thumbnails: Thumbnails,
) -> Iterator[tuple[ImageFile, str]]:
    """Of files that a word in their name, or their folder's, says were made from others."""
    stems = sorted(file.stem for file in originals) if words else []

    def has_original(file: ImageFile) -> bool:
        before, _, after = (text.strip("_- .") for text in file.stem.partition(words[file]))
        start, later = before or after, after if before and re.search("[0-9]", after) else ""
        candidates = takewhile(lambda stem: stem.startswith(start), islice(stems, bisect_left(stems, start), None))
        return any(later in stem and not (start and stem[len(start) : len(start) + 1].isdigit()) for stem in candidates)

    def judge(file: ImageFile) -> str | None:
        if not _MASK.fullmatch(words[file]):
            return "a merged copy of other files" if has_original(file) else None
        thumbnail = thumbnails.thumbnail(file)
        is_micrograph = thumbnail and not thumbnail.colour and not thumbnail.is_blank
        return _IS_MASK if (thumbnail and thumbnail.is_mask) or (not is_micrograph and has_original(file)) else None

    kinds = defaultdict(list)
    for file, word in words.items():
        if originals and word.casefold() not in channel_words:
            kinds[file.path.suffix, word, has_original(file)].append(file)
    return _judged(kinds.values(), judge)


def _other_formats(files: Sequence[ImageFile], thumbnails: Thumbnails) -> Iterator[tuple[ImageFile, str]]:
    """Of one picture in several formats, the instrument's own is kept, and then the first in the list of formats."""
    by_stem = defaultdict(list)
    for file in files:
        by_stem[file.stem.casefold()].append(file)
    for twins in (twins for twins in by_stem.values() if len(twins) > 1):
        kinds = {file: format_of(file.path.name) for file in twins}
        best = min(
            twins, key=lambda file: (not thumbnails.thumbnail(file), not file.is_container, FORMATS.index(kinds[file]))
        )
        for file in twins:
            if kinds[file].name != kinds[best].name and thumbnails.compare(best, file) is not Likeness.DIFFERENT:
                yield file, f"a copy of {best.path.name} in another format"


def _extended_names(
    files: Sequence[ImageFile], named: Collection[str], thumbnails: Thumbnails
) -> Iterator[tuple[ImageFile, str]]:
    """Files whose name is another's with something added, as in `MAX_cells` or `cells - Copy`."""
    by_stem = {file.stem: file for file in files}
    bases, additions, kinds = {}, {}, defaultdict(list)
    for file in files:
        cuts = list(_SEPARATOR.finditer(stem := file.stem))
        splits = [(stem[: cut.start()], stem[cut.end() :]) for cut in reversed(cuts)]
        splits += [(stem[cut.end() :], stem[: cut.start()]) for cut in cuts]
        if split := next((split for split in splits if split[0] in by_stem), None):
            bases[file], additions[file] = by_stem[split[0]], split_name(split[1], named)
            if additions[file] and not any(part.slot.startswith("named") for part in additions[file]):
                kinds[re.sub("[0-9]+", "", split[1]), bases[file] if bases[file].is_container else None].append(file)

    def judge(file: ImageFile) -> str | None:
        base, is_view = (
            bases[file],
            any(part.role in (Role.CHANNEL, Role.DEPTH, Role.TIME, Role.WELL) for part in additions[file]),
        )
        if is_view and not has_channels(base):
            return None
        likeness, thumbnail = thumbnails.compare(base, file), thumbnails.thumbnail(file)
        if thumbnail and thumbnail.is_mask:
            return _IS_MASK
        if likeness in (Likeness.DIFFERENT, Likeness.UNKNOWN):
            return None
        is_stain = (
            thumbnail and not thumbnail.colour and not has_channels(base) and additions[file][0].role is Role.WORD
        )
        return FURTHER_CHANNEL if likeness is Likeness.RELATED and is_stain else "a copy of another file"

    for (_, container), members in kinds.items():
        reasons = dict(_judged([members], judge))
        # Only a container's first image is compared, so only some of its exports are known by their pictures.
        if container and reasons:
            reasons = dict.fromkeys(members, f"exported from {container.path.name}")
        yield from reasons.items()
