"""Proofs of the closed forms, and that the code computes them."""

from itertools import product

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import betainc, hyp1f1

from dcamodel.model.survival.collisions import collisions, crowded_mean, survival, visitor_factor

p, rho = sp.symbols("p rho", positive=True)


def mass(k, trials):
    return sp.binomial(trials, k) * p**k * (1 - p) ** (trials - k)


def test_bip_tail_telescopes_for_any_count_and_distance():
    """f(k; T)/(k + 1) = f(k + 1; T + 1)/((T + 1)·p), so the tail is one of T + 1 trials."""
    k, trials = sp.symbols("k T", integer=True, positive=True)
    ratio = mass(k, trials) / (k + 1) / (mass(k + 1, trials + 1) / ((trials + 1) * p))
    assert sp.simplify(sp.combsimp(ratio)) == 1


@pytest.mark.parametrize(("trials", "ways"), [(4, 2), (9, 2), (12, 5), (11, 11)])
def test_bip_tail_equals_its_closed_form_and_the_code(trials, ways):
    summed = sum(mass(k, trials) * sp.Rational(ways - 1, k + 1) for k in range(ways, trials + 1))
    beyond = 1 - sum(mass(k, trials + 1) for k in range(ways + 1))
    assert sp.cancel(summed - (ways - 1) / ((trials + 1) * p) * beyond) == 0

    lru, bip = (survival(trials, ways, 3, bip) for bip in (False, True))
    assert bip - lru == pytest.approx(float(summed.subs(p, sp.Rational(1, 3))), abs=1e-14)


def oldest_is_restricted(ways, restricted):
    """Solve one LRU set exactly. A state marks, youngest first, the lines in restricted ways."""
    states = [state for state in product((0, 1), repeat=ways) if sum(state) == restricted]
    share = {state: sp.Symbol(f"x{number}") for number, state in enumerate(states)}
    balance = {state: -share[state] for state in states}
    for state in states:
        oldest_restricted = max(age for age in range(ways) if state[age])
        for victim, chance in ((oldest_restricted, rho), (ways - 1, 1 - rho)):
            balance[state[victim], *state[:victim], *state[victim + 1 :]] += chance * share[state]
    (solution,) = sp.linsolve([*balance.values(), sum(share.values()) - 1], *share.values())
    return sum(value for state, value in zip(states, solution, strict=True) if state[-1])


@pytest.mark.parametrize(("ways", "restricted"), [(3, 1), (4, 2), (5, 2), (5, 3)])
def test_eq_12_is_the_stationary_solution(ways, restricted):
    weights = [
        sp.binomial(restricted - 1 + k, restricted - 1) * (1 - rho) ** k
        for k in range(ways - restricted + 1)
    ]
    exact = oldest_is_restricted(ways, restricted)
    assert sp.cancel(exact - weights[-1] / sum(weights)) == 0


@given(st.floats(0, 1e7), st.integers(1, 32), st.integers(2, 2**20))
def test_lru_survival_is_the_incomplete_beta_function(lines, ways, sets):
    expected = betainc(lines - ways + 1, ways, 1 - 1 / sets) if lines > ways - 1 else 1.0
    assert survival(lines, ways, sets) == pytest.approx(expected, abs=1e-8)


@given(st.integers(1, 32), st.floats(1e-9, 1e4))
def test_visitor_factor_is_kummers_function(ways, visitors):
    assert visitor_factor(ways, visitors) == pytest.approx(hyp1f1(1, ways, -visitors), abs=1e-9)


def test_the_even_layout_tends_to_the_random_one():
    """Under it, each of a set's other slots holds a younger line with the chance p."""
    others, p = np.array(1e6 - 1), 3.0 / 1e6
    counts = collisions(others, p, 4)
    kept = counts[:4].sum() + 3 * crowded_mean(others, p, 4, counts[3], counts[4])
    assert kept == pytest.approx(survival(3e6, 4, 10**6, bip=True), abs=1e-4)
