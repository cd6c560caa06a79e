"""Figures that are exact, a range or only a bound, and their ratios."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """With the `relation` "=", `low` and `high` are the 95% interval. With ">" or "<", `value` is only a bound, and
    `low` and `high` are the ends of the range if there are two. With None, nothing is known."""

    value: float = math.nan
    relation: str | None = None
    low: float = math.nan
    high: float = math.nan

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the most that is claimed."""
        if self.relation == "=":
            return self.value, self.value
        if not math.isnan(self.low):
            return self.low, self.high
        return self.value if self.relation == ">" else 0, self.value if self.relation == "<" else math.inf

    def as_lower_bound(self) -> "Estimate":
        """A range, stated by its lower end."""
        return Estimate(self.low, ">", self.low, self.high) if self.relation == "<" and self.low > 0 else self


def between(low: float, high: float) -> Estimate:
    """0 and infinity are open ends. A range is stated by its upper end."""
    if high == math.inf:
        return Estimate(low, ">") if low else Estimate()
    return Estimate(high, "<", low, high) if low else Estimate(high, "<")


def selectivity(toxic: Estimate, active: Estimate) -> Estimate:
    """CC50 / EC50. It is a range or a bound if either is, and unknown if their bounds pull opposite ways."""
    if toxic.relation == active.relation == "=":
        ratio = toxic.value / active.value
        fold = math.exp(math.hypot(math.log(toxic.high / toxic.value), math.log(active.high / active.value)))
        return Estimate(ratio, "=", ratio / fold, ratio * fold)
    (least_toxic, most_toxic), (least_active, most_active) = toxic.limits, active.limits
    return between(least_toxic / most_active, most_toxic / least_active if least_active else math.inf).as_lower_bound()
