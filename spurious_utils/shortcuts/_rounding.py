"""Print a share without claiming more than was shown."""

from decimal import Decimal


def rounded(share: float, direction: str) -> str:
    """Return three decimals. 0.1 + 0.2 rounds up to 0.300: the float's last digits are noise."""
    return str(Decimal(f"{share:.14f}").quantize(Decimal("0.001"), direction))
