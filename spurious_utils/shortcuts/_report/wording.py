"""The printed report. A limit is rounded outwards, so that it claims no more than was shown."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

import pandas as pd

from spurious_utils.shortcuts._report.evidence import Evidence

PROXIES = (
    "Other columns may be proxies for the spurious ones, so even c = 0 does not show that groups "
    "are treated alike."
)
FRESH_ROWS = (
    "independent rows that played no part in training the model, or in choosing it or the "
    "spurious set"
)
ONE_ANSWER = (
    "Each text was predicted only once. So “safe” assumes, and does not test, that the model "
    "always gives a text the same answer, whichever other texts are in its batch."
)
_TERMS = {
    "error": "rows that are wrong as they stand",
    "c_lower": "right rows that were seen to flip",
    "c_upper": "right rows that are not proved safe",
    "phi": "allowance for sampling, at δ = {delta:g}",
    "bound": "min(1, error + c_upper + phi)",
    "divergence": "estimate of D_Θ; no guarantee",
    "target_error": "target rows that are wrong",
    "q_lower": "right target rows seen to flip",
    "q_upper": "right target rows not proved safe",
}
_WITHOUT_LABELS = {
    "error": "",
    "c_lower": "decisions that were seen to change",
    "c_upper": "decisions that are not proved safe",
    "bound": "min(1, c_upper + phi)",
}


def rounded(share: float, direction: str = ROUND_HALF_EVEN) -> Decimal:
    """Return three decimals. 0.1 + 0.2 rounds up to 0.300: the float's last digits are noise."""
    return Decimal(f"{share:.14f}").quantize(Decimal("0.001"), direction)


def printed(report: Evidence, term: str) -> Decimal:
    """Return a term as it is shown everywhere. The ends of a closed bracket are shown alike."""
    value = getattr(report, term)
    if term.endswith("_lower") and value < getattr(report, term.replace("lower", "upper")):
        return rounded(value, ROUND_FLOOR)
    is_limit = term.endswith(("_lower", "_upper")) or term in ("phi", "bound")
    return rounded(value, ROUND_CEILING) if is_limit else rounded(value)


def confidence(report: Evidence) -> Decimal:
    return 1 - Decimal(str(report.delta))


def terms_table(report: Evidence) -> pd.DataFrame:
    meanings = _TERMS if report.labelled else _TERMS | _WITHOUT_LABELS
    rows = {
        term: (str(printed(report, term)), meaning.format(delta=report.delta))
        for term, meaning in meanings.items()
        if meaning and getattr(report, term) is not None
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "meaning"])


def sentences(report: Evidence) -> list[str]:
    cautions = [PROXIES] if report._setup.names_columns else []
    if report.error:
        cautions.append(
            "c leaves out the rows that are already wrong; an audit without labels counts every "
            "decision that can change."
        )
    lines = [_about_c(report), _about_bound(report), *assumptions(report), " ".join(cautions)]
    return [*filter(None, lines), *report.notes]


def assumptions(report: Evidence) -> list[str]:
    """Return what the proofs rest on that the audit did not test."""
    return [ONE_ANSWER] if report._setup.on_texts and report._count("safe") else []


def why_vacuous(report: Evidence) -> str:
    if report.error + report.c_lower + report.phi < 1:
        return "too few rows are proved safe"
    if report.phi > report.error + report.c_lower:
        return "there are too few rows"
    return "nearly every row " + "is wrong or " * report.labelled + "can be flipped"


def _about_c(report: Evidence) -> str:
    flipped, unknown = report._count("flipped"), report._count("unknown")
    found = (
        f"A spurious change makes {flipped:,} of the rows go from right to wrong"
        if report.labelled
        else f"A spurious change alters {flipped:,} of the decisions"
    )
    if unknown:
        return f"{found}, and {unknown:,} more could not be settled."
    others = "other right rows" if report.labelled else "others"
    return f"{found}. The {others} are proved safe, so c(θ) is exact."


def _about_bound(report: Evidence) -> str:
    if report.bound == 1:
        return (
            f"The bound is vacuous, because {why_vacuous(report)}: it guarantees nothing about a "
            "target."
        )
    bounded = "the error" if report.labelled else "the share of changed decisions"
    return (
        f"With probability at least {confidence(report)}, {bounded} is at most "
        f"{printed(report, 'bound')} on any target that moves source rows only within their "
        f"spurious sets. This needs {FRESH_ROWS}."
    )
