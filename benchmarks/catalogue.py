"""The single fits that are timed: a grid of made data, and real data in several forms."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

from benchmarks import problems
from benchmarks.problems import encoded, made, table

ROWS, COLUMNS = (300, 3000, 30_000, 300_000), (20, 200, 2000, 20_000)
MAX_VALUES, MAX_WIDE_VALUES = 60_000_000, 6_000_000
LOSSES = {"least squares": 0, "two classes": 2, "five classes": 5}
CORRELATIONS = {"independent": 0.0, "correlated": 0.9}


class Case(NamedTuple):
    work: str
    name: str
    make: Callable
    #: Its place on the map: rows, columns, loss and correlation.
    cell: tuple | None = None


def grid(scale):
    for cell in product(ROWS, COLUMNS, LOSSES, CORRELATIONS):
        n, d, loss, correlation = cell
        if n * d > (MAX_VALUES if n > d else MAX_WIDE_VALUES):
            continue
        classes = LOSSES[loss]
        if n > 30_000:
            work = "large dense logistic" if classes else "large dense least squares"
        else:
            work = "middling dense" if d <= 5000 else "very wide dense"
        l2 = float(classes > 0 or n < 10 * d)  # the default, unless rows are too few
        make = partial(made, n, d, classes, CORRELATIONS[correlation], scale=scale, l2=l2)
        yield Case(work, f"{n} x {d}, {loss}, {correlation}", make, cell)


def dense_tables(folder):
    """Each as it comes, and as a StandardScaler hands it on."""
    small = ("iris", "wine", "breast_cancer", "digits", "diabetes")
    gappy = "Mas_Vnr_Type", "Misc_Feature"
    works = {
        "small": {name: partial(problems.bundled, name) for name in small},
        "real middling": {
            "cells": partial(table, "modeldata", "cells", "class", ["case"]),
            "Caravan": partial(table, "ISLR", "Caravan", "Purchase"),
            "speech": partial(table, "modeldata", "pd_speech", "class"),
            "NCI60": partial(table, "ISLR", "NCI60", "labs"),
            "Ames": partial(table, "modeldata", "ames", "Sale_Price", gappy, False),
        },
        "dense one-hot tables": {
            "Fertility": partial(table, "AER", "Fertility", "morekids"),
            "flights, late": partial(problems.flights, True),
            "flights, delay": partial(problems.flights, False),
            "diamonds, cut": partial(table, "ggplot2", "diamonds", "cut"),
            "diamonds, price": partial(table, "ggplot2", "diamonds", "price", (), False),
            "covtype": folder and partial(problems.covtype, folder),
        },
    }
    for case in _cases(works):
        yield case._replace(work=f"{case.work}, raw")
        yield Case(
            f"{case.work}, standardised", case.name, lambda c=case: c.make().standardised()
        )


def one_hot():
    """Hundreds or thousands of levels, beside scaled numbers."""
    tables = {
        "lecturers": (("lme4", "InstEval", "y", ["s", "d"], ["studage", "lectage"]), 3),
        "schools": (("mlmRev", "Chem97", "score", ["lea", "school"], ["gcsescore"]), 6),
        "pupils": (("mlmRev", "star", "math", ["sch", "tch", "gr"], ["read", "exp"]), 550),
        "planes": (
            (
                *("nycflights13", "flights", "arr_delay"),
                ["carrier", "tailnum", "origin", "dest", "month"],
                ["dep_delay", "distance", "hour"],
            ),
            15,
        ),
    }
    cases = {}
    for name, (source, above) in tables.items():
        for l2 in (0.0, 1.0):
            cases[f"{name}, least squares, l2={l2:g}"] = partial(encoded, *source, l2)
        for l2 in (0.01, 1.0):
            cases[f"{name}, two classes, l2={l2:g}"] = partial(encoded, *source, l2, above)
    growing = {
        f"{design}, {levels} levels": partial(
            problems.made_levels, 25 * levels, levels, design == "nested"
        )
        for design, levels in product(("nested", "crossed"), (3000, 30_000))
    }
    return _cases({"sparse ColumnTransformer output": cases, "made categories": growing})


def others(folder, scale):
    dense, text = partial(made, scale=scale), partial(problems.made_text, scale=scale)
    squares, news20 = partial(dense, classes=0, l2=0.0), partial(problems.news20, folder)
    few = {"rho": 0.5, "used": 30}
    works = {
        "large dense logistic": {
            "Fortran order": partial(dense, 300_000, 100, rho=0.5, order="F"),
            "float32": partial(dense, 500_000, 100, rho=0.5, dtype="f4"),
        },
        "sparse text and ratings": {
            "news20": folder and news20,
            "news20, two classes": folder and partial(news20, True),
            "made text": partial(text, 25_000, 75_000),
            "a9a": folder and partial(problems.a9a, folder),
            "movielens, l2=1": problems.movielens,
            "movielens, l2=0": partial(problems.movielens, 0.0),
        },
        "MNIST": {"5,000 images": problems.mnist},
        "L1, tall": {
            "lasso": lambda: squares(500_000, 100, rho=0.5).with_l1(0.05),
            "two classes": lambda: dense(300_000, 100, rho=0.5).with_l1(0.05),
            "five classes": lambda: dense(100_000, 50, 5, 0.5).with_l1(0.05),
            "non-negative": partial(squares, 500_000, 100, rho=0.5, positive=True),
            "300 outputs": lambda: problems.made_outputs(1000, 200, 300).with_l1(0.03),
        },
        "L1, wide and sparse": {
            "wide lasso": lambda: squares(1000, 20_000, **few).with_l1(0.2),
            "wide, two classes": lambda: dense(2000, 10_000, **few).with_l1(0.2),
            "made text": lambda: text(25_000, 75_000).with_l1(0.01),
            "news20, two classes": folder and (lambda: news20(True).with_l1(0.01)),
            "movielens": lambda: problems.movielens().with_l1(0.02),
            "blur": lambda: problems.made_blur(10_000).with_l1(1e-4),
        },
    }
    return _cases(works)


def catalogue(folder, scale=1.0):
    """List the cases. Those that need `folder` go if it is None."""
    return [*grid(scale), *dense_tables(folder), *one_hot(), *others(folder, scale)]


def _cases(works):
    return [
        Case(work, name, make)
        for work, makers in works.items()
        for name, make in makers.items()
        if make
    ]
