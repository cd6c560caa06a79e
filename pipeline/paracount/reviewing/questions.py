"""What to ask a person next: the finds whose answers teach most, or cells drawn at random for a check."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from paracount.learning.trainer import evenly_spread
from paracount.learning.training_marks import Key
from paracount.reviewing.learner import Learner, places
from paracount.reviewing.ledger import Ledger
from paracount_kernels.backend import Array

# The model can be sure and wrong, as of debris that it has never seen, so this share of the questions is at random.
_RANDOM_SHARE, _DOUBT_JITTER, _FIELDS_WITHOUT_CANDIDATES = 0.3, 0.15, 40
# A weak candidate this near to a better one lies on the same parasite, and a yes would count that twice.
_ONE_THING_UM = 3.5


def next_finds(
    learner: Learner, count: int, passed: list[tuple[str, str, float, float]], rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Those of which the model, with the answers so far, is least sure. `passed` are not to be asked."""
    ledger, svm, decided, parts = learner.ledger, learner.interim_svm(), learner.decided(), []
    counted = [key for key, done in zip(ledger.keys, ledger.fields["parasites"].notna(), strict=True) if done]
    for key in learner.sample or evenly_spread(counted, _FIELDS_WITHOUT_CANDIDATES):
        if candidates := learner.sample.get(key):
            points, first = places(candidates.table), candidates.table["score"]
            scores = first + (candidates.scores(svm, learner.backend) if svm else 0)
        else:
            parasites = ledger.uncorrected(key)["parasites"]
            points, scores = parasites[["x", "y"]].to_numpy(), parasites["score"].to_numpy()
            first = scores
        asked = [(one.x, one.y) for one in decided.get(key, ())] + [one[2:] for one in passed if one[:2] == key]
        wanted = _open_questions(
            points, scores, np.reshape(asked, (-1, 2)), _ONE_THING_UM / ledger.row(key)["pixel_um"]
        )
        parts.append(
            pd.DataFrame(
                {"x": points[wanted, 0], "y": points[wanted, 1], "score": scores[wanted], "first": first[wanted]}
            ).assign(plate=key[0], field=key[1])
        )
    if not parts or (finds := pd.concat(parts, ignore_index=True)).empty:
        return []
    doubt = finds["score"].abs() + rng.exponential(_DOUBT_JITTER, len(finds))
    at_random = (
        finds[np.maximum(finds["score"], finds["first"]) > 0]
        .sample(frac=1, random_state=rng)
        .head(round(_RANDOM_SHARE * count))
    )
    chosen = pd.concat([finds.loc[doubt.drop(at_random.index).nsmallest(count - len(at_random)).index], at_random])
    return [_described((row.plate, row.field), row.x, row.y) for row in chosen.itertuples()]


def _open_questions(points: Array, scores: Array, asked: Array, same_px: float) -> Array:
    """One candidate for each thing, and none that was asked already."""
    wanted = KDTree(asked).query(points)[0] > same_px
    first, second = KDTree(points).query_pairs(same_px, output_type="ndarray").T
    wanted[np.where(scores[first] < scores[second], first, second)] = False
    return np.asarray(wanted)


def _described(key: Key, x: float, y: float) -> dict[str, Any]:
    return {"plate": key[0], "field": key[1], "x": float(x), "y": float(y)}


def random_cells(ledger: Ledger, count: int, checks: pd.DataFrame, rng: np.random.Generator) -> list[dict[str, Any]]:
    """By turns at random, one that was called infected and one that was not. Every cell of a kind is as likely."""
    fields, cells = ledger.results.fields, []
    everyone, infected = (
        fields[list(ledger.objects.cell_counts)]
        .where(fields["counted"].isin([True]), axis=0)
        .to_numpy(float, na_value=0)
        .T
    )
    keys, seen = ledger.keys, set(checks.iloc[:, :4].itertuples(index=False, name=None))
    for called in rng.permutation(np.arange(count) % 2 == 0).tolist():
        if not (odds := infected if called else everyone - infected).sum():
            continue
        tables = ledger.corrected(key := keys[rng.choice(len(keys), p=odds / odds.sum())])
        table = tables[ledger.objects.cell_table]
        cell = (
            table[ledger.objects.infected(table, tables["parasites"], ledger.run) == called]
            .sample(random_state=rng)
            .iloc[0]
        )
        if (place := (*key, cell["x"], cell["y"])) not in seen:
            seen.add(place)
            cells.append(_described(key, cell["x"], cell["y"]) | {"called_infected": called})
    return cells
