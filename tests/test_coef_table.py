"""`coef_table` gives statsmodels' numbers, and intervals that cover."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from sklearn_gd import GDLinearRegression, coef_table
from tests.reference import KINDS, estimator, make
from tests.test_constraints import ALL_STORAGES

COLUMNS = ["coef", "std_error", "statistic", "p_value", "lower", "upper"]


def table_of(kind, X, y, bounds=None, fit_intercept=True, **options):
    model = estimator(kind, l2=0, bounds=bounds, fit_intercept=fit_intercept)
    return coef_table(model, X, y, **options)


def real(kind):
    """A table that ships with statsmodels, and labels to cluster it by."""
    if kind == "linear":
        data = sm.datasets.grunfeld.load_pandas().data
        return data[["value", "capital", "year"]], data.invest, data.firm
    data = sm.datasets.anes96.load_pandas().data
    y = data.vote if kind == "binary" else data.PID.clip(0, 5) // 2
    return data[["logpopul", "selfLR", "age", "educ"]], y.astype(int), data.income


def reference(kind, X, y, **options):
    if kind == "linear":
        return sm.OLS(y, sm.add_constant(X)).fit(use_t=True, **options)
    model = (sm.Logit if kind == "binary" else sm.MNLogit)(y, sm.add_constant(X))
    return model.fit(disp=0, tol=1e-13, **{k: v for k, v in options.items() if v})


def assert_agrees(table, result, rows=slice(None), rtol=1e-6):
    ends = np.asarray(result.conf_int()).reshape(-1, 2).T
    columns = result.params, result.bse, result.tvalues, result.pvalues, *ends
    expected = np.array([np.asarray(column).T.ravel() for column in columns]).T
    ours = table.to_frame().to_numpy()[rows]
    assert_allclose(np.delete(ours, 3, 1), np.delete(expected, 3, 1), rtol)
    assert_allclose(ours[:, 3], expected[:, 3], 100 * rtol)  # which goes by exp(-z²/2)


@pytest.mark.parametrize("kind", KINDS)
def test_real_tables_and_their_figures(kind):
    X, y, _ = real(kind)
    table, expected = table_of(kind, X, y), reference(kind, X, y)
    assert_agrees(table, expected)
    assert_allclose(table.covariance, expected.cov_params(), 1e-6)
    assert (table.n_obs, table.df_resid) == (expected.nobs, expected.df_resid)
    assert_allclose([table.log_likelihood, table.aic], [expected.llf, expected.aic])
    frame = table.to_frame()
    assert list(frame) == COLUMNS
    assert list(frame.index.unique(-1)) == ["intercept", *X]
    assert table.notes == []
    if kind == "linear":
        ours = table.r_squared, table.adjusted_r_squared, table.residual_std**2
        assert_allclose(ours, [expected.rsquared, expected.rsquared_adj, expected.scale])
    else:
        assert_allclose(table.pseudo_r_squared, expected.prsquared, 1e-6)
        assert_allclose(table.odds_ratios(), np.exp(frame[["coef", "lower", "upper"]]))


@pytest.mark.parametrize("storage", ALL_STORAGES)
@pytest.mark.parametrize(
    ("kind", "cov"),
    [("linear", f"HC{i}") for i in range(4)]
    + [(kind, cov) for kind in KINDS for cov in ("nonrobust", "cluster")]
    + [("binary", "HC0"), ("multinomial", "HC0")],
)
def test_each_kind_of_error_in_each_storage(kind, cov, storage):
    X, y, labels = (part.to_numpy() for part in real(kind))
    options, keywords = {"cov": cov} if "HC" in cov else {}, None
    if cov == "cluster":
        options, keywords = {"clusters": labels}, {"groups": pd.factorize(labels)[0]}
    expected = reference(kind, X, y, cov_type=cov, cov_kwds=keywords)
    assert_agrees(table_of(kind, storage(X), y, **options), expected)


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize("cov", ["HC1", "HC2", "HC3"])
def test_a_classifiers_small_sample_corrections(kind, cov):
    """statsmodels lacks these, so they are worked out a row at a time."""
    X, y = make(kind, 80, 2)
    fit, design = reference(kind, X, y), sm.add_constant(X)
    p = fit.predict().reshape(80, -1)[:, -y.max() :]
    bread, meat = fit.cov_params(), 0
    for x, own, chances in zip(design, y, p, strict=True):
        rows = np.kron(np.eye(y.max()), x)
        leverage = (np.diag(chances) - np.outer(chances, chances)) @ rows @ bread @ rows.T
        values, vectors = np.linalg.eig(np.eye(y.max()) - leverage)
        growth = vectors * values ** -{"HC1": 0, "HC2": 0.5, "HC3": 1}[cov]
        term = (
            rows.T
            @ growth
            @ np.linalg.solve(vectors, chances - np.eye(y.max() + 1)[own, 1:])
        )
        meat += np.outer(term, term) * (80 / fit.df_resid if cov == "HC1" else 1)
    assert_allclose(table_of(kind, X, y, cov=cov).covariance, bread @ meat @ bread, 1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "clusters"])
def test_frequency_weights_are_repeated_rows(kind, cov, rng):
    (X, y), counts = make(kind, 150, 3), rng.integers(0, 4, 150)
    X[counts == 0] *= 1e200
    labels = np.where(counts, rng.integers(0, 40, 150), 99)
    ours, repeated = (
        table_of(
            kind,
            X[rows],
            y[rows],
            **weights,
            **({"clusters": labels[rows]} if cov == "clusters" else {"cov": cov}),
        )
        for rows, weights in [
            (slice(None), {"sample_weight": counts, "weights_are": "frequency"}),
            (np.arange(150).repeat(counts), {}),
        ]
    )
    assert_allclose(ours.to_frame(), repeated.to_frame(), 1e-6)
    assert repr(ours).splitlines()[:3] == repr(repeated).splitlines()[:3]


@pytest.mark.parametrize("cov", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_precision_weights_are_weighted_least_squares(cov, rng):
    X, y, firms = real("linear")
    weight, options, keywords = rng.lognormal(size=len(y)), {}, None
    if cov == "cluster":
        options, keywords = {"clusters": firms}, {"groups": pd.factorize(firms)[0]}
    elif cov != "nonrobust":
        options = {"cov": cov}
    expected = sm.WLS(y, sm.add_constant(X), weight).fit("qr", cov, keywords, use_t=True)
    table = table_of(
        "linear", X, y, sample_weight=weight, weights_are="precision", **options
    )
    assert_agrees(table, expected)
    ours = table.log_likelihood, table.r_squared, table.residual_std**2
    assert_allclose(ours, [expected.llf, expected.rsquared, expected.scale])


def test_a_classifiers_precision_weights(rng):
    (X, y), weight = make("binary"), rng.lognormal(size=300)
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), var_weights=weight)
    table = table_of("binary", X, y, sample_weight=weight, weights_are="precision")
    assert_agrees(table, expected.fit(tol=1e-13))


def test_sampling_weights_give_a_sandwich_whatever_their_scale(rng):
    (X, y), weight = make("linear"), rng.lognormal(size=300)
    expected = sm.WLS(y, sm.add_constant(X), weight).fit(cov_type="HC1", use_t=True)
    tables = [
        table_of("linear", X, y, sample_weight=weight * scale, weights_are="sampling")
        for scale in (1, 1e5)
    ]
    assert_agrees(tables[1], expected)
    assert repr(tables[0]) == repr(tables[1])
    assert (tables[0].cov, tables[0].aic) == ("HC1", None)


def test_counts_of_successes_as_weighted_rows():
    data = sm.datasets.star98.load_pandas()
    X, counts = data.exog.iloc[:, :5], data.endog
    expected = sm.GLM(counts, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13)
    y, weight = np.repeat([1, 0], len(X)), counts.to_numpy().T.ravel()
    table = table_of(
        "binary", pd.concat([X, X]), y, sample_weight=weight, weights_are="frequency"
    )
    assert_agrees(table, expected)


@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"clusters": np.arange(300) % 37}])
def test_several_outputs_are_separate_tables(options, rng):
    X, y = make("linear")
    Y = pd.DataFrame({"large": 1e6 * y + 1e9, "small": 1e-6 * rng.normal(size=300)})
    table = table_of("linear", X, Y, **options)
    for k, name in enumerate(Y):
        alone = table_of("linear", X, Y[name], **options)
        assert_allclose(table.to_frame().loc[name], alone.to_frame(), 1e-8)
        assert_allclose(table.covariance[k], alone.covariance, 1e-8)
        assert_allclose(table.r_squared[k], alone.r_squared)
        ends = table.interval(X, "prediction")
        assert_allclose([end[:, k] for end in ends], alone.interval(X, "prediction"))


@pytest.mark.parametrize("has_ones", [False, True])
def test_no_intercept(has_ones):
    X, y = make("linear")
    X = sm.add_constant(X) if has_ones else X
    table, expected = table_of("linear", X, y, fit_intercept=False), sm.OLS(y, X).fit()
    assert_agrees(table, expected)
    assert_allclose(
        [table.r_squared, table.adjusted_r_squared],
        [expected.rsquared, expected.rsquared_adj],
    )


@pytest.mark.parametrize("kind", ["linear", "binary"])
@pytest.mark.parametrize("storage", ALL_STORAGES)
def test_an_offset_is_shown_as_fixed(kind, storage):
    X, y = make(kind, d=3)
    table = table_of(kind, storage(X), y, bounds=([-9, -9, 1], [9, 9, 1]), cov="HC0")
    if kind == "linear":
        expected = reference(kind, X[:, :2], y - X[:, 2], cov_type="HC0")
        assert_allclose(table.r_squared, expected.rsquared)
    else:
        model = sm.GLM(y, sm.add_constant(X[:, :2]), sm.families.Binomial(), offset=X[:, 2])
        expected = model.fit(tol=1e-13, cov_type="HC0")
        assert_allclose(table.pseudo_r_squared, 1 - expected.llf / expected.llnull)
    assert_agrees(table, expected, slice(3))
    assert_allclose(table.aic, expected.aic)
    assert repr(table).splitlines()[-1].split() == ["x2", "1", "fixed"]
    assert np.isnan(table.std_error[-1])


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize(("degree", "digits"), [(2, 11), (6, 9), (10, 6)])
def test_raw_powers_against_exact_arithmetic(degree, digits, cov, rng):
    X = rng.uniform(-9, -3, (60, 1)) ** np.arange(1, degree + 1)
    y = np.sin(X[:, 0]) + 0.01 * rng.normal(size=60)
    with mpmath.workdps(80):
        A, b = mpmath.matrix(sm.add_constant(X).tolist()), mpmath.matrix(y.tolist())
        solve = (A.T * A) ** -1 * A.T
        squares = [r**2 for r in b - A * (solve * b)]
        if cov == "classical":
            squares = [sum(squares) / (59 - degree)] * 60
        else:
            squares = [
                s / (1 - (A[i, :] * solve[:, i])[0]) ** 2 for i, s in enumerate(squares)
            ]
        covariance = solve * mpmath.diag(squares) * solve.T
        expected = [float(covariance[j, j] ** 0.5) for j in range(degree + 1)]
    assert_allclose(table_of("linear", X, y, cov=cov).std_error, expected, 10.0**-digits)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"cov": "HC3"}, {"clusters": np.arange(300) % 37}])
def test_units_and_origins_change_nothing(kind, options):
    X, y = make(kind, d=3)
    X = np.round(X * 1024) / 1024
    raw = X * [2.0**-30, 1, 2.0**30] + [0, 1.7e9, 0]
    plain, moved = table_of(kind, X, y, **options), table_of(kind, raw, y, **options)
    slopes = np.arange(len(plain.coef)) % 4 > 0
    assert_allclose(moved.statistic[slopes], plain.statistic[slopes], 1e-7)
    assert_allclose(moved.interval(raw), plain.interval(X), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["memmap", "float32", "sparse"])
def test_many_blocks(kind, form, tmp_path, rng):
    X, y = make(kind, 40_000, 60 if kind != "multinomial" else 30)
    X = (X * (rng.random(X.shape) < 0.3)).astype(np.float32).astype(float)
    labels, stored = rng.integers(0, 9000, len(y)), X.astype(np.float32)
    if form == "memmap":
        np.save(tmp_path / "X.npy", X)
        stored = np.load(tmp_path / "X.npy", mmap_mode="r")
    stored = sparse.csr_array(X) if form == "sparse" else stored
    expected = reference(kind, X, y, cov_type="cluster", cov_kwds={"groups": labels})
    table = table_of(kind, stored, y, clusters=labels)
    assert_allclose(table.std_error, expected.bse.T.ravel(), 1e-6)
    assert_allclose(table.statistic, expected.tvalues.T.ravel(), 1e-6, 1e-8)


@pytest.mark.parametrize("storage", ALL_STORAGES)
def test_intervals_for_new_rows(storage):
    X, y, _ = (part.to_numpy() for part in real("linear"))
    table, new = table_of("linear", X, y, level=0.9), X[:80] * 1.1
    expected = reference("linear", X, y).get_prediction(sm.add_constant(new))
    for kind in ("mean", "prediction"):
        ends = np.array([np.asarray(end) for end in table.interval(storage(new), kind)])
        assert_allclose(ends.T, expected.conf_int(kind == "prediction", 0.1), 1e-6)


def test_intervals_for_a_probability():
    X, y, _ = real("binary")
    fit = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13)
    expected = fit.get_prediction(sm.add_constant(X)).conf_int()
    assert_allclose(table_of("binary", X, y).interval(X), expected.T, 1e-6)


def test_intervals_for_each_class_follow_the_delta_method():
    X, y = make("multinomial", d=2)
    fit, design = reference("multinomial", X, y), sm.add_constant(X)[:9]

    def log_odds(flat):
        return special.logit(fit.model.predict(flat.reshape(2, 3).T, design))

    flat = fit.params.T.ravel()
    slopes = (
        np.array([log_odds(flat + h) - log_odds(flat - h) for h in 1e-5 * np.eye(6)]) / 2e-5
    )
    half = (
        stats.norm.ppf(0.975)
        * np.einsum("irc,ij,jrc->rc", slopes, fit.cov_params(), slopes) ** 0.5
    )
    expected = special.expit([log_odds(flat) - half, log_odds(flat) + half])
    assert_allclose(table_of("multinomial", X, y).interval(X[:9]), expected, 1e-6)


@pytest.mark.parametrize(
    "case", ["classical", "HC3", "clusters", "sampling", "binary", "classes"]
)
def test_95_percent_intervals_cover_95_percent(case, rng):
    n, truth, covered = 400, np.array([0.3, 0.8, -0.5]), []
    for _ in range(400):
        X, noise, kind, options = rng.normal(size=(n, 2)), rng.normal(size=n), "linear", {}
        if case == "HC3":
            noise, options = noise * np.abs(X[:, 0]), {"cov": "HC3"}
        elif case == "clusters":
            labels = np.arange(n) % 80
            X, noise = (
                X + rng.normal(size=(80, 2))[labels],
                noise + rng.normal(size=80)[labels],
            )
            options = {"clusters": labels}
        elif case == "sampling":  # rows of positive noise were three times as likely
            noise = np.abs(noise) * np.where(rng.random(n) < 0.75, 1, -1)
            options = {
                "sample_weight": np.where(noise > 0, 1, 3),
                "weights_are": "sampling",
            }
        z, expected = truth[0] + X @ truth[1:], truth
        y = z + noise
        if case == "binary":
            kind, y = "binary", z + rng.logistic(size=n) > 0
        elif case == "classes":
            y = np.argmax(z[:, None] * [0, 1, -1] + rng.gumbel(size=(n, 3)), axis=1)
            kind, expected = "multinomial", np.append(truth, -truth)
        table = table_of(kind, X, y, **options)
        covered.append((table.lower < expected) & (expected < table.upper))
    # Three standard errors, at 1,200 intervals.
    assert np.mean(covered) == pytest.approx(0.95, abs=0.019)


def test_prediction_intervals_cover_new_rows(rng):
    covered = []
    for _ in range(400):
        X = rng.normal(size=(40, 3))
        y = X.sum(axis=1) + rng.normal(size=40)
        lower, upper = coef_table(GDLinearRegression(), X[:10], y[:10]).interval(
            X[10:], "prediction"
        )
        covered.append(np.mean((lower < y[10:]) & (y[10:] < upper)))
    assert abs(np.mean(covered) - 0.95) < 3 * stats.sem(covered)
