"""Kubernetes' quantities."""

import re
from decimal import Decimal

_BINARY = {f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {unit: Decimal(1000) ** power for power, unit in enumerate([*"num", "", *"kMGTPE"], -3)}
_UNITS = _BINARY | _DECIMAL
QUANTITY = rf"([0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{{1,2}})?)({'|'.join(_UNITS)})"


def amount(quantity: object) -> Decimal:
    """Return 0 for one that is missing or malformed."""
    found = re.fullmatch(QUANTITY, str(quantity))
    return Decimal(found[1]) * _UNITS[found[2]] if found else Decimal(0)


def canonical(quantity: str) -> str:
    """Return it as the API server will store it, so that a diff shows no drift."""
    value = amount(quantity)
    units = {"": Decimal(1), **_BINARY} if quantity.endswith("i") and value % 1 == 0 else _DECIMAL
    unit = next((unit for unit in reversed(units) if value and value % units[unit] == 0), "")
    return f"{value / units[unit]:.0f}{unit}"
