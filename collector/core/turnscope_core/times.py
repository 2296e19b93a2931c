"""Times as the store keeps them: in UTC, with no zone."""

from datetime import UTC, datetime


def naive_utc(moment: datetime) -> datetime:
    """A time with no zone is taken to be in UTC already."""
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def utc_now() -> datetime:
    return naive_utc(datetime.now(UTC))
