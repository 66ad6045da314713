"""What runs in place of the agent's tools."""


def find_order(number: int) -> dict[str, int]:
    """An order with an even number came last week, and any other months ago."""
    return {"number": number, "days_since_delivery": 95 if number % 2 else 6}
