"""Parents from one environment: the two arms of a collider, or a line with non-Gaussian noise."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from scipy.stats import normaltest

from cari_lib.discovery.columns import Column, orthonormal, standardise
from cari_lib.discovery.independence import (
    SMALLEST_P,
    clip_tails,
    correlation_p_value,
    independence,
    thorough_independence,
)
from cari_lib.discovery.invariance import CROWDED, SCREENED_OUT
from cari_lib.discovery.regression import Regression, linear_fit, smooth_terms, stack_scores
from cari_lib.discovery.result import Findings
from cari_lib.discovery.screening import MAX_SHORTLIST, UNSCREENED, Screen, subsets
from cari_lib.discovery.tester import Tester

FITS = 0.05  # a hypothesis that must hold is taken to, if its p-value is above this


def orient(columns: Sequence[Column], target: Column, alpha: float) -> Findings:
    count = len(columns)
    screen, tester = Screen(columns, target, None), Tester([*columns, target])
    pool = screen.shortlist()
    if len(pool) > MAX_SHORTLIST:
        return Findings.cannot_tell(count, CROWDED)

    findings = Findings(
        reasons=dict.fromkeys(range(count), SCREENED_OUT),
        failure="These data cannot tell: nothing in one environment shows which way the arrows "
        "point. Rows from several environments might.",
    )
    # Bonferroni's rule shares the level between the columns, and between the two tests.
    shares = count * (2 if target.codes is None else 1)
    level = alpha / shares
    rivals = {j: screen.shortlist(without=j) for j in pool}
    neighbours = {}
    for j in pool:
        p_value = _largest((tester(independence, count, j, s) for s in _sets(rivals[j])), level)
        if p_value <= level:
            p_value = max(p_value, tester(thorough_independence, count, j, rivals[j]))
        if p_value <= level:
            neighbours[j] = p_value
            findings.reasons[j] = "it is tied directly to the target, as a cause or as an effect"
        else:
            findings.reasons[j] = "some set of columns leaves it no detectable tie to the target"

    evidence = _colliders(tester, list(neighbours), pool, level)
    if target.codes is None:
        for j, p_value in _non_gaussian(tester, list(neighbours), rivals, level).items():
            evidence[j] = min(p_value, evidence.get(j, 1))
    for j, p_value in evidence.items():
        if (corrected := shares * max(p_value, neighbours[j], SMALLEST_P)) <= alpha:
            findings.p_values[j] = corrected
            del findings.reasons[j]
    return findings


def _sets(pool: Sequence[int]) -> list[frozenset[int]]:
    """Every subset of a short list. Of a long one, those that hold or omit at most two columns."""
    if len(pool) <= UNSCREENED:
        return list(subsets(pool))
    small = [frozenset(s) for size in range(3) for s in combinations(pool, size)]
    return small + [frozenset(pool) - s for s in small]


def _largest(p_values: Iterable[float], level: float) -> float:
    """The p-value of "one of these hypotheses holds", or the first that is above `level`."""
    largest = 0.0
    for p_value in p_values:
        largest = max(largest, p_value)
        if largest > level:
            break
    return largest


def _colliders(
    tester: Tester, neighbours: list[int], pool: list[int], level: float
) -> dict[int, float]:
    """Two neighbours that are independent, but never so given the target, are both parents."""
    target, partners = len(tester.columns) - 1, len(neighbours) - 1
    evidence: dict[int, float] = {}
    for a, b in combinations(neighbours, 2):
        if (a in evidence and b in evidence) or not _seem_independent(tester, a, b):
            continue
        sets = (s | {target} for s in _sets([j for j in pool if j not in (a, b)]))
        p_value = partners * _largest(
            (tester(independence, a, b, s) for s in sets), level / partners
        )
        if p_value <= level:
            evidence |= {j: min(p_value, evidence.get(j, 1)) for j in (a, b)}
    return evidence


def _seem_independent(tester: Tester, a: int, b: int) -> bool:
    # Paths that nearly cancel leave a faint correlation, which a test for that alone sees best.
    first, second = (orthonormal(tester.columns[j].scores) for j in (a, b))
    correlation = correlation_p_value(first, second, first.shape[1] - 1)
    return correlation > FITS and tester(independence, a, b, []) > FITS / 5


def _non_gaussian(
    tester: Tester, neighbours: list[int], rivals: dict[int, list[int]], level: float
) -> dict[int, float]:
    """Neighbours that cannot be children with additive noise, and fit as linear parents."""
    *columns, target = tester.columns
    evidence = {}
    for j in neighbours:
        if columns[j].codes is None:
            tests = (tester(_is_child, j, len(columns), s) for s in _sets(rivals[j]))
            if (p_value := _largest(tests, level)) <= level:
                evidence[j] = p_value
    # A child whose noise is not additive fails that test too. It seldom passes this one.
    for others in _sets([j for j in neighbours if j not in evidence]) if evidence else []:
        if _is_linear_with_non_gaussian_noise(target, [columns[j] for j in [*evidence, *others]]):
            return evidence
    return {}


def _is_child(column: Column, target: Column, others: Sequence[Column]) -> float:
    """The p-value of: column = a function of the target and the others + independent noise."""
    causes = [target, *others]
    fit = Regression(smooth_terms(causes, column.scores))
    spare = column.scores.shape[1] - len(fit.terms)
    if spare < len(fit.terms):
        return 1.0
    trend = linear_fit(column.scores, stack_scores(causes))
    # What the others leave unexplained of the target is where a parent would show.
    surprise = target.scores - linear_fit(target.scores, stack_scores(others)) if others else trend
    shapes = _shapes(fit.residuals(column.scores))[1:]
    return min(
        1.0, 2 * min(correlation_p_value(shapes, _curves(x), spare) for x in (trend, surprise))
    )


def _is_linear_with_non_gaussian_noise(target: Column, causes: Sequence[Column]) -> bool:
    scores = stack_scores(causes)
    trend = linear_fit(target.scores, scores)
    errors = target.scores - trend
    if errors.std() < 1e-6 or normaltest(errors[0]).pvalue > 1e-3:
        return False
    shapes, spare = _shapes(errors), errors.shape[1] - len(scores) - 1
    p_values = [correlation_p_value(shapes, _curves(x[None]), spare) for x in [*trend, *scores]]
    return min(p_values) * len(p_values) > FITS


def _shapes(errors: np.ndarray) -> np.ndarray:
    """Centred terms for the errors' level, spread and skew."""
    if errors.std() < 1e-6:
        return np.zeros((3, errors.shape[1]))
    errors = standardise(errors)
    clipped = clip_tails(errors)
    # Less its mean slope, a power does not feel the small errors of the fitted regression.
    inside = clipped == errors
    powers = [clipped**k - (k * clipped ** (k - 1) * inside).mean() * errors for k in (2, 3)]
    return standardise(np.vstack([clipped, *powers]))


def _curves(term: np.ndarray) -> np.ndarray:
    term = np.clip(standardise(term), -3, 3)
    return orthonormal(standardise(np.vstack([term, term**2, term**3])))
