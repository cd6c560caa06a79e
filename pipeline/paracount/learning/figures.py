"""What `evaluate` and `train` print: the figures, and what they mean."""

import pandas as pd

from paracount_storage.phrases import counted

_WHOLE = ("fields", "answers", "matched", "true", "taught_fields", "taught_fields_left_out")
# In order of preference, the figure that decides between two models, and whether more is better.
_DECIDING = {"f_measure": 1, "answers_right": 1, "false_per_100_uninfected_hosts": -1}
# Below this a model is wrong more often than right, however much worse the starting one is.
_LEAST_F_MEASURE = 50
_WORST = 5


def _table(figures: pd.DataFrame) -> str:
    """A figure a row, with its interval beside it."""

    def cell(values: pd.Series, name: str) -> str:
        if pd.isna(value := values[name]):
            return "-"
        if name in _WHOLE or (name in ("manual", "found") and values.name != "percent_infected"):
            return f"{value:.0f}"
        text = f"{value:.2f}" if name == "correlation" else f"{value:.1f}"
        return (
            f"{text} ({values[f'{name}_low']:.1f} to {values[f'{name}_high']:.1f})" if f"{name}_low" in values else text
        )

    given = figures.dropna(how="all").index
    names = [name for name in given if name.removesuffix("_low").removesuffix("_high") not in given.drop(name)]
    cells = {column: [cell(values, name) for name in names] for column, values in figures.items()}
    return str(pd.DataFrame(cells, names).to_string())


def evaluation_text(figures: pd.DataFrame) -> str:
    lines = [_table(figures.T.astype(float))]
    if "error" in figures:
        lines.append("error and bias are in percent of the manual total, or for percent_infected in points.")
        if "hosts_with_border" in figures.index and figures["error"]["hosts_with_border"] < figures["error"]["hosts"]:
            lines.append(
                "The manual counts seem to include the cells at the edge, which this run dropped. "
                "To compare every figure fairly, count again with --border keep."
            )
    else:
        lines.append("Measures are in percent, with 95% intervals.")
    if "pairs" in figures.attrs and len(
        worst := figures.attrs["pairs"]
        .table.loc[lambda pairs: pairs["found"] != pairs["true"]]
        .drop_duplicates("place")
    ):
        listed = (
            f"{row.place} ({row.found:.4g} {row.count.replace('_', ' ')} for {row.true:.4g})"
            for row in worst.head(_WORST).itertuples()
        )
        lines.append(f"The largest differences: {'; '.join(listed)}.")
    if "taught_fields" in figures:
        lines.append("The model learned from these very marks, so this flatters it. Mark other fields to test it.")
    if "taught_fields_left_out" in figures:
        left_out = int(figures["taught_fields_left_out"].max())
        lines.append(f"Left out: {counted(left_out, 'field')} that the model learned from.")
    return "\n".join(lines)


def training_text(figures: pd.DataFrame) -> str:
    if figures.columns[0] != "starting model":
        return _table(figures)
    deciding = next((name for name in _DECIDING if name in figures.index), None)
    if deciding is None or figures.loc[deciding].isna().any():
        verdict = "There was too little to test the new model on. Check it with `paracount evaluate` on other fields."
    elif deciding == "f_measure" and figures.loc[deciding].iloc[1] < _LEAST_F_MEASURE:
        verdict = (
            "The new model agrees with the marks too poorly to be used. "
            "Check that every parasite in these fields is marked, and mark more fields."
        )
    else:
        before, after = figures.loc[deciding].round(1)
        better = _DECIDING[deciding] * (after - before) > 0
        verdict = f"The new model is {'better' if better else 'no better'}: {deciding} goes from {before} to {after}. "
        verdict += "Use it with --model." if better else "Keep the starting model."
    return f"{_table(figures)}\n{verdict}"
