"""One name, cut into parts, each with the role that its own words give it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise

from paracount_storage.images.files.opening import ImageFile
from paracount_storage.images.names import find_well


class Role(StrEnum):
    PLATE = "plate"
    WELL = "well"
    SITE = "site"
    CHANNEL = "channel"
    DEPTH = "depth"
    TIME = "time"
    CONDITION = "condition"
    # Says more about a channel or a plane, as an exposure time does.
    DETAIL = "detail"
    REMARK = "remark"
    # The rest are not understood until the whole listing has been seen.
    COUNTER = "running number"
    STAMP = "time stamp"
    DATE = "date or duration"
    NUMBER = "number"
    WORD = "word"


@dataclass(eq=False, slots=True)
class Part:
    """`text` stands at `start` in its name. Parts of different names that have one `slot` hold the same thing."""

    text: str
    start: int
    role: Role
    slot: str = ""
    # Its place in a stack, from 1, if the text gives a position rather than counting planes.
    rank: int | None = None

    @property
    def stop(self) -> int:
        return self.start + len(self.text)

    @property
    def value(self) -> str:
        return self.text.casefold()

    @property
    def number(self) -> int:
        return self.rank or int(re.findall("[0-9]+", self.text)[-1])


@dataclass(eq=False, slots=True)
class Name:
    """`spelling` is a file's stem, after those of its folders that are part of the name. `text` has no slashes."""

    spelling: str
    file: ImageFile | None
    parts: list[Part]

    @classmethod
    def of(cls, spelling: str, file: ImageFile | None, named: Collection[str], not_in_rows: str = "") -> "Name":
        return cls(spelling, file, split_name(spelling.replace("/", "_"), named, not_in_rows))

    @property
    def text(self) -> str:
        return self.spelling.replace("/", "_")

    @property
    def plate_parts(self) -> list[Part]:
        """What stands before the well."""
        return next((self.parts[:place] for place, part in enumerate(self.parts) if part.role is Role.WELL), [])

    def having(self, *roles: Role) -> list[Part]:
        return [part for part in self.parts if part.role in roles]

    def values(self, *roles: Role) -> tuple[str, ...]:
        return tuple(part.value for part in self.parts if part.role in roles)

    def without(self, *roles: Role) -> tuple[str, ...]:
        return tuple(part.value for part in self.parts if part.role not in roles)

    def keeping(self, kept: Collection[Part]) -> str:
        """The text of these parts, with the separators that they have in the name."""
        whole, text, end, separator = self.text, "", 0, ""
        for part in self.parts:
            separator, end = whole[end : part.start] or separator, part.stop
            if part in kept:
                text += (separator if text or part is self.parts[0] else "") + part.text
                separator = ""
        text += whole[end:] if not self.parts or self.parts[-1] in kept else ""
        return text + ")" * (text.count("(") - text.count(")"))


DYE = (
    r"dapi|hoechst ?[0-9]*|draq[57]|dna|nuclei|[ecy]?[gyrcb]fp|fitc|tritc|cy[357]|mcherry|tdtomato|texas ?red|txred"
    r"|(?:alexa|af) ?[0-9]{3}|cell ?mask|phalloidin|actin|cyto|cytoplasm|parasites?|red|green|blue"
)
_CAMERA = "img|image|snap|pic|picture|photo|dscn?|dscf|pxl|capture|acq|untitled|seq|shot|frame|win|whatsapp"
_NUMBERED = r"[_\- #]?[0-9]{1,12}(?![0-9])"
_DAY = r"(?:19|20)[0-9]{2}[-_.y]?(?:0[1-9]|1[0-2])[-_.m]?(?:0[1-9]|[12][0-9]|3[01])d?"
_CLOCK = (
    r"[0-2]?[0-9][-_.:h ][0-5][0-9][-_.:m ][0-5][0-9]s?(?: ?[ap]m)?|[0-2][0-9][.:h][0-5][0-9]m?"
    r"|[0-2][0-9][0-5][0-9][0-5][0-9][0-9]{0,3}"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SPAN = r"[0-9]+(?:\.[0-9]+)?(?:days?|dpi|hpi|hours?|hrs?|mins?|weeks?|wks?|d|h)"
_WORD_ENDS = r"(?![^\W\d_])"
# The first that fits wins. The name of each group starts with its role.
_PARTS = re.compile(
    "|".join(
        f"(?P<{name}>{pattern})"
        for name, pattern in {
            "COUNTER_id": r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
            r"|(?<!\w)(?=[0-9]*[a-f]+[0-9]+[a-f])[0-9a-f]{8,}\b|(?<!\w)(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{12,}\b",
            "STAMP": rf"(?:(?:{_CAMERA})[_\- ]?)?{_DAY}(?:(?: at |[-_ t])?(?:{_CLOCK})|-wa[0-9]{{4}})(?![0-9])",
            "DATE": rf"{_DAY}(?![0-9])|[0-3][0-9][-.][0-3][0-9][-.](?:20)?[0-9]{{2}}(?![0-9])"
            rf"|[0-9]{{1,2}}{_MONTH}(?:20)?(?:[0-9]{{2}})?{_WORD_ENDS}|{_MONTH}[0-9]{{1,2}}(?![0-9])"
            rf"|(?:{_SPAN})+(?:[0-9]+m)?(?:[0-9]+s)?(?![^\W_])|(?:day|hour|week|[dh]pi){_NUMBERED}",
            "CHANNEL": rf"(?:channel|chan|ch|wave)[_\- ]?[0-9]{{1,3}}(?![0-9])|(?:{DYE}){_WORD_ENDS}(?![0-9])"
            r"|[cw][0-9]{1,3}(?![0-9])",
            "DEPTH": rf"z[0-9]{{1,6}}(?![0-9])|(?:z-?step|z-?plane|slice|plane){_NUMBERED}",
            "TIME": rf"t[0-9]{{1,6}}(?![0-9])|(?:time ?point|time|tp){_NUMBERED}",
            "SITE": rf"(?:field|fld|fov|site|position|pos|xy|tile|scene|point|roi|region|area|series){_NUMBERED}"
            rf"|(?-i:[sf][0-9]+|F[0-9]{{3,}})|(?:left|right|top|bottom|centre|center|middle){_WORD_ENDS}",
            "COUNTER": rf"(?:{_CAMERA})(?![_\- ]?{_DAY}){_NUMBERED}",
            "CONDITION": r"(?:replicate|rep|experiment|exp|mouse|animal|donor|patient|pt|case|sample|slide|coverslip|cs"
            rf"|plate|dish|well|clone|strain|line|batch|run|dose|conc|moi|group|drug|cpd|compound|condition){_NUMBERED}"
            rf"(?![.,]?[0-9]* ?[munµμ]m{_WORD_ENDS})|(?-i:P[0-9]{{1,3}}|W[0-9]{{4}})(?![0-9])"
            rf"|[0-9]+(?:[.,p][0-9]+)? ?(?:[muµμp]m|(?-i:nM)|[munµμ]g(?:ml)?|%|x){_WORD_ENDS}",
            "REMARK": rf"(?:{_CAMERA}|well){_WORD_ENDS}",
            "WORD_quantity": rf"[0-9]+(?:nm|ms){_WORD_ENDS}",
            "NUMBER": "[0-9]+",
            "WORD": r"[^\W\d_]+?(?=xy[0-9])|[^\W\d_]+|[^\w\s\-.,()\[\]#]",
        }.items()
    ),
    re.IGNORECASE,
)


def split_name(text: str, named: Collection[str] = (), not_in_rows: str = "") -> list[Part]:
    """`named` are channels that the user has named. `not_in_rows` are letters that do not start a well."""
    channels = list(_named_channels(tuple(named)).finditer(text)) if named else []
    fixed = [Part(match[0], match.start(), Role.CHANNEL, "named") for match in channels[-1:]]
    blanked = text[: fixed[0].start] + " " * len(fixed[0].text) + text[fixed[0].stop :] if fixed else text
    if well := find_well(blanked, not_in_rows):
        fixed.append(Part(well[0], well.start(), Role.WELL, "well"))
    parts, end = [], 0
    for part in sorted(fixed, key=lambda part: part.start):
        parts += [*_parts_between(text, end, part.start), part]
        end = part.stop
    parts += _parts_between(text, end, len(text))
    _demote_sides(parts)
    _number_slots(parts)
    return parts


@lru_cache(maxsize=4)
def _named_channels(named: tuple[str, ...]) -> re.Pattern[str]:
    """A name may follow other text directly, as in `xy01c1`, where a letter meets a digit."""
    names = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    return re.compile(
        rf"(?:(?<![^\W_])|(?<=[0-9])(?![0-9]))(?:{names})(?:(?![^\W_])|(?<=[0-9])(?![0-9]))", re.IGNORECASE
    )


def _parts_between(text: str, start: int, stop: int) -> Iterator[Part]:
    for match in _PARTS.finditer(text, start, stop):
        role = Role[str(match.lastgroup).partition("_")[0]]
        keyword = re.sub(r"[^a-z].*", "", match[0].casefold()) if match[0][-1].isdigit() else ""
        is_dye = role is Role.CHANNEL and re.fullmatch(DYE, match[0], re.IGNORECASE)
        is_plain = role in (Role.STAMP, Role.DATE, Role.COUNTER, Role.WORD)
        yield Part(
            match[0], match.start(), role, "dye" if is_dye else role.value if is_plain else keyword or role.value
        )


def _demote_sides(parts: list[Part]) -> None:
    """In `left ear_1` or `top dose_1`, the side describes the sample, whose pictures are then numbered."""
    for place, (side, following) in enumerate(pairwise(parts)):
        if side.role is Role.SITE and side.text.isalpha() and following.role in (Role.WORD, Role.CONDITION):
            later = (part for part in parts[place + 1 :] if part.role not in (Role.CHANNEL, Role.DEPTH, Role.TIME))
            if any(part.text[-1].isdigit() for part in later):
                side.role, side.slot = Role.WORD, Role.WORD.value


def _number_slots(parts: list[Part]) -> None:
    """From the end, since names differ most in how they begin."""
    seen: dict[str, int] = {}
    for part in reversed(parts):
        seen[part.slot] = seen.get(part.slot, 0) + 1
        part.slot += f" {seen[part.slot]}"
