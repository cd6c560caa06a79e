"""What a report says of the corrections, the learning and the checks that were made on its results."""

from paracount.reporting.notices import Notice, Run
from paracount_storage.phrases import counted


def review_notices(run: Run) -> list[Notice]:
    notices = [Notice("note", sentence) for sentence in review_sentences(run)]
    if skipped := run.get("corrections", {}).get("skipped"):
        text = f"Not applied: {counted(skipped, 'correction')} in fields that failed or are not in this run."
        notices.append(Notice("warning", text))
    return notices


def review_sentences(run: Run) -> list[str]:
    sentences, made = [], run.get("corrections", {})
    if learned := made.get("learned"):
        sentences.append(
            f"The classifier learned from decisions by eye, and then counted {counted(learned['added'], 'parasite')} "
            f"more and {learned['removed']:,} fewer."
        )
    if made.get("applied"):
        changes = f"{made.get('added', 0):,} objects were added and {made.get('removed', 0):,} removed"
        sentences.append(
            f"{counted(made['applied'], 'correction')} by eye in {counted(made['fields'], 'field')}: {changes}."
        )
    if earlier := run.get("earlier_corrections"):
        sentences.append(f"The runs that were merged had {counted(earlier, 'correction')} by eye.")
    if checks := run.get("checks"):
        precision, recall = (
            f"{checks[name]:.0f}% (95% interval {checks[f'{name}_low']:.0f} to {checks[f'{name}_high']:.0f}%)"
            for name in ("precision", "recall")
        )
        sentences.append(
            f"In a stratified random sample of {checks['cells']:.0f} cells judged by eye, infected cells were called "
            f"with a precision of {precision} and a recall of {recall}."
        )
    return sentences
