"""How well a dilution series defines its curve. docs/plates.md explains each."""

from enum import StrEnum


class Remark(StrEnum):
    COMPLETE = "both plateaus reached"
    NO_TOP = "top plateau not reached"
    NO_BOTTOM = "bottom plateau not reached"
    BELL = "bell-shaped"
    SCATTERED = "scattered wells"
    CONFLICTING = "wells disagree on any effect"
    FALLING = "falls as the dose rises"
    STEP = "no dose on the slope"
    IMPRECISE = "interval too wide"
    INACTIVE = "stays below 50%"
    ALWAYS_ACTIVE = "starts above 50%"
    FEW_DOSES = "too few doses"

    @property
    def quality(self) -> str:
        if self in (Remark.NO_TOP, Remark.NO_BOTTOM):
            return "partial"
        if self in (Remark.BELL, Remark.SCATTERED, Remark.CONFLICTING, Remark.FALLING):
            return "irregular"
        return "complete" if self is Remark.COMPLETE else "undefined"
