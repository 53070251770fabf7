"""`Claim`: a statement of a paper, with the measured evidence and the verdict."""

import dataclasses
from collections.abc import Mapping
from typing import Self

HOLDS = "holds"
FAILS = "fails"
INCONCLUSIVE = "needs more seeds"


@dataclasses.dataclass(frozen=True)
class Claim:
    """A tested claim.

    Attributes:
        statement: The claim, paraphrased.
        evidence: The measured result.
        verdict: `HOLDS`, `FAILS`, `INCONCLUSIVE`, or "holds only" followed by a condition.
    """

    statement: str
    evidence: str
    verdict: str

    @classmethod
    def from_test(
        cls, statement: str, evidence: str, holds: object, condition: str | None = None
    ) -> Self:
        """If `holds` is false, the claim holds only under `condition`, or fails if that is None."""
        verdict = HOLDS if holds else f"{HOLDS} only {condition}" if condition else FAILS
        return cls(statement, evidence, verdict)

    @classmethod
    def from_cases(cls, statement: str, evidence: str, cases: Mapping[str, bool | None]) -> Self:
        """`cases` maps conditions, such as "with m = 1", to outcomes. None is inconclusive."""
        if None in cases.values():
            return cls(statement, evidence, INCONCLUSIVE)
        conditions = [condition for condition, holds in cases.items() if holds]
        holds_always = len(conditions) == len(cases)
        return cls.from_test(statement, evidence, holds_always, ", or ".join(conditions))
