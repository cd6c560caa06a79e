"""Install paracount as a user would, take away the right to write to it, and use it from another folder.

    python tests/check_install.py WHEEL_OR_URL [pip's options]

It needs only the standard library, and the new environment has the Python that runs it.
"""

import csv
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
PACKAGES = "pipeline/paracount", "kernels/paracount_kernels", "storage/paracount_storage"
# Root writes to read-only files unless it gives up its capabilities.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
IMPORT_EVERYTHING = """
import importlib, pkgutil

for package in ("paracount", "paracount_kernels", "paracount_storage"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        try:
            if module.name != "paracount.__main__":
                importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            if error.name not in ("liffile", "nd2", "czifile"):  # The formats extra
                raise
"""


def install(prefix: Path, arguments: list[str]) -> None:
    venv.create(prefix, with_pip=True, symlinks=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([prefix / "bin/python", "-m", "pip", "install", "--quiet", *arguments], env=environment, check=True)
    subprocess.run(["chmod", "-R", "a-w", prefix], check=True)


def check_files(prefix: Path) -> None:
    (site,) = prefix.glob("lib/python*/site-packages")
    for package in (CHECKOUT / name for name in PACKAGES):
        for file in package.rglob("*"):
            name = file.relative_to(package.parent)
            if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                assert (site / name).is_file(), f"{name} was not installed"
    assert any(site.glob("paracount-*.dist-info/licenses/LICENSE"))


def total(table: Path, column: str) -> int:
    with table.open(newline="") as file:
        return sum(int(row[column]) for row in csv.DictReader(file))


def check_use(prefix: Path, home: Path) -> None:
    def run(program: str, *arguments: str) -> str:
        command = [*UNPRIVILEGED, prefix / "bin" / program, *arguments]
        environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
        done = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{program} {' '.join(arguments)}\n{done.stdout}{done.stderr}"
        return done.stderr

    run("python", "-c", "import os, sys; assert not os.access(sys.prefix, os.W_OK)")
    run("python", "-c", IMPORT_EVERYTHING)
    for assay, scene, options, cells in (
        ("leishmania", "--wells 2", "--nuclei ch1 --cytoplasm ch2 --parasites ch3", "hosts"),
        ("malaria", "--slides 1 --fields 2 --set parasitaemia=10", "", "red_cells"),
    ):
        run("paracount", *f"simulate {assay} -o {assay} {scene}".split())
        first, second = home / f"{assay}-first", home / f"{assay}-second"
        count = [assay, assay, *options.split(), "--overlays", "-o"]
        assert "is compiling" in run("paracount", *count, first.name)
        for column, tolerance in ((cells, 0.15), ("parasites", 0.25)):  # Hosts at the border are dropped.
            found, true = total(first / "fields.csv", column), total(home / assay / "counts.csv", column)
            print(f"{assay}: {found} {column} found, {true} drawn")
            assert abs(found - true) < tolerance * true
        assert "Plotly" in (first / "report.html").read_text("utf-8")
        assert len(list(first.glob("overlays/*/*.jpg"))) == 2

        compiled = {file: file.stat().st_mtime_ns for file in home.rglob("*.nbc")}
        run("paracount", *count, second.name)
        assert compiled, "no compiled code was kept in the user's cache folder"
        assert compiled == {file: file.stat().st_mtime_ns for file in home.rglob("*.nbc")}, "it compiled again"
        assert (first / "fields.csv").read_bytes() == (second / "fields.csv").read_bytes()


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as prefix, tempfile.TemporaryDirectory() as home:
        install(Path(prefix), sys.argv[1:])
        check_files(Path(prefix))
        check_use(Path(prefix), Path(home))
    print("The installed paracount works.")
