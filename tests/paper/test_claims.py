import pytest

from gqsim_cirq.paper.claims import FAILS, HOLDS, INCONCLUSIVE, Claim


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ({"a": True}, HOLDS),
        ({"a": False}, FAILS),
        ({"a": True, "b": False}, "holds only a"),
        ({"a": True, "b": None}, INCONCLUSIVE),
    ],
)
def test_claim_verdict_follows_from_cases(cases, expected):
    assert Claim.from_cases("", "", cases).verdict == expected
