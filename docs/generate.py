"""Write the parts of the manual that come from the code: options.md, and the drawing of a real graph."""

from itertools import groupby
from pathlib import Path

import numpy as np

from paracount.assays import ASSAYS
from paracount.cli.commands import commands
from paracount.cli.declaring import described
from paracount.run.graph import FieldRun, Graph, Job, add_field
from paracount.run.workers import local_workers
from paracount_kernels.cpu import CpuBackend

DOCS = Path(__file__).parent


def options_page():
    users = {}
    for command, _, groups in commands():
        for option in (option for group in groups for option in group.declared()):
            users.setdefault(option, {})[f"`{command}`"] = None
    lines = [
        "# Options",
        "",
        "Each option is also a keyword of the [Python function](python.md) that has its command's name.",
        "`paracount COMMAND --help` lists one command's options, with its arguments.",
    ]
    for names, options in groupby(
        sorted(users, key=lambda option: list(users[option])), lambda option: list(users[option])
    ):
        lines += ["", f"## For {', '.join(names)}", "", "| option | keyword | meaning |", "|---|---|---|"]
        for option in options:
            usage = f"{option.flag} {option.metavar}".strip().replace("|", r"\|")
            lines.append(f"| `{usage}` | `{option.name}` | {described(option)} |")
    return "\n".join(lines) + "\n"


def real_graph():
    """Of an infection field in two tiles, before its stages are fused."""
    assay = ASSAYS["leishmania"]
    options = assay.counting_options(pixel_size=0.5, settings={"nucleus_diameter_um": 10})
    counter = assay.counter(options)
    fields = counter.find_fields([np.zeros((1000, 2000), np.uint16)], options).fields
    with local_workers(1) as workers:
        (plan,) = counter.calibrate(fields, assay.open_model(), CpuBackend(), workers.mapper("calibrate"))
    graph = Graph(fused=False)
    add_field(graph, FieldRun(Job(plan.field, plan.channels, plan.analysis), 1000, print, print), "0", 0, print)
    return graph


def drawing(graph):
    import graphviz

    dot = graphviz.Digraph(
        graph_attr={"rankdir": "LR"}, node_attr={"shape": "box", "style": "rounded", "fontname": "sans"}
    )
    numbers = {key: str(number) for number, key in enumerate(graph.tasks)}
    for key, task in graph.tasks.items():
        stage = key[0].partition("-")[0]
        # Every task takes the plan, so its arrows would only hide the others.
        if stage != "plan":
            dot.node(numbers[key], stage)
            dot.edges(
                (numbers[needed], numbers[key]) for needed in sorted(task.dependencies) if "plan" not in needed[0]
            )
    return dot.pipe(format="svg", encoding="utf-8")


if __name__ == "__main__":
    (DOCS / "options.md").write_text(options_page())
    (DOCS / "graph.svg").write_text(drawing(real_graph()))
