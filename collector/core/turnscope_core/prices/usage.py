"""What a request is billed by, as the connector and the readers of other spans both report it."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

STANDARD_TIER = "standard"
_TIER_NAMES = {
    **dict.fromkeys(("default", "on_demand", "standard_only"), STANDARD_TIER),
    **dict.fromkeys(("", "auto", "unspecified", "traffic_type_unspecified"), None),
}
# The modalities that can have a rate of their own, by the side of the request.
MODALITIES = {
    "input": ("audio", "image", "video"),
    "cached": ("audio", "image"),
    "output": ("audio", "image", "video"),
}


class Usage(NamedTuple):
    """Each field is also a column of `spans` and of `charges`."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    search_queries: int | None = None
    # These counts are parts of those above.
    input_audio_tokens: int | None = None
    input_image_tokens: int | None = None
    input_video_tokens: int | None = None
    cached_audio_tokens: int | None = None
    cached_image_tokens: int | None = None
    output_audio_tokens: int | None = None
    output_image_tokens: int | None = None
    output_video_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    service_tier: str | None = None
    server_address: str | None = None
    reported_cost_usd: float | None = None


def modality_counts(side: str, counts: Iterable[tuple[str, int | None]]) -> dict[str, int]:
    """Fields of `Usage`, from one side's (modality, tokens) pairs."""
    counts = list(counts)
    # Output that is known to be all text must differ from output that has no breakdown.
    is_broken_down = side == "output" and counts
    fields = {f"{side}_{each}_tokens": 0 for each in MODALITIES[side]} if is_broken_down else {}
    for modality, tokens in counts:
        if tokens and modality.lower() in MODALITIES[side]:
            name = f"{side}_{modality.lower()}_tokens"
            fields[name] = fields.get(name, 0) + tokens
    return fields


def billed_searches(*query_lists: Iterable[str] | None) -> int | None:
    """Google bills each distinct query of each kind of search once, and an empty one never."""
    if not any(query_lists):
        return None
    return sum(len({query.strip() for query in each or ()} - {""}) for each in query_lists)


def tier_name(reported: str | None) -> str | None:
    """One name for a service tier, whatever the provider calls it. None if it says nothing."""
    name = (reported or "").strip().lower().removeprefix("on_demand_")
    return _TIER_NAMES.get(name, name)


def host_name(address: str | None) -> str | None:
    """The host alone, from a host or a URL, whose other parts may hold a key."""
    if not address:
        return None
    if address.count(":") > 1 and not {"/", "["} & set(address):  # bare IPv6
        return address
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname
    except ValueError:
        return None
