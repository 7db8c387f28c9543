"""The plain-text score format: `label s11,..,s1K s21,..,s2K ...`."""

from collections.abc import Sequence

import numpy as np

from tidemix.intake.columns import Refusals, ScoreColumns, floats, grids_by_classes


def read(values: Sequence[bytes], refusals: Refusals) -> ScoreColumns:
    labels, rows = [], []
    for row, value in enumerate(values):
        try:
            label, *models = value.split()
            cells = [[float(p) for p in model.split(b",")] for model in models]
            labels.append(float(label))
        except ValueError:
            refusals.add(row, "syntax", "the line is not a label followed by scores.")
            labels.append(0.0)
            cells = []
        rows.append([cell if len(cell) > 1 else [1 - cell[0], cell[0]] for cell in cells])
    width = max(map(len, rows))
    sizes = np.array([[*map(len, cells), *[0] * (width - len(cells))] for cells in rows], np.int64)
    numbers = floats([p for cells in rows for cell in cells for p in cell])
    names = tuple(f"m{index + 1}" for index in range(width))
    grids = grids_by_classes(np.arange(len(rows)), names, sizes, numbers, refusals)
    return ScoreColumns(list(grids), floats(labels))
