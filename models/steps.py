"""A build that can be stopped and resumed."""

import joblib


class Steps:
    """Each step's result is kept in `folder`, and is not made again while it is there."""

    def __init__(self, data, folder):
        self.data, self.folder = data, folder
        folder.mkdir(parents=True, exist_ok=True)

    def kept(self, name, make):
        file = self.folder / f"{name}.joblib"
        if not file.exists():
            print(f"Making {name}", flush=True)
            joblib.dump(make(), partial := file.with_suffix(".partial"))
            partial.rename(file)
        return joblib.load(file)
