"""The sentences that begin the methods paragraph of any report."""

from paracount.reporting.notices import Run, pixel_sizes


def opening(run: Run, method: str = "") -> str:
    sizes, estimated = pixel_sizes(run), pixel_sizes(run, estimated=True)
    scale = f" ({sizes} µm per pixel{', estimated from the cells' if estimated else ''})" if sizes else ""
    using = f", using {method}" if method else ""
    return f"Images{scale} were analysed with paracount {run['paracount_version']}{using}."


def default_method(run: Run) -> str:
    model = run["settings"]["model_sha256"][:12]
    network = "a convolutional network, " if run.get("networks") else ""
    return f"{network}Laplacian-of-Gaussian detection and support vector classification (model {model})"
