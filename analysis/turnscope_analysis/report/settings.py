"""The `[report]` section of `turnscope.toml`."""

from urllib.parse import urlencode

from turnscope_core.settings import Section


class ReportSettings(Section, frozen=True):
    timezone: str = "UTC"
    dashboard_url: str | None = None  # where readers reach the dashboard, for links

    def __post_init__(self) -> None:
        url = self.dashboard_url
        if url is not None and not (url.startswith(("http://", "https://")) and url.isprintable()):
            raise ValueError("`dashboard_url` must start with http:// or https://")

    def link(self, page: str = "", **query: str) -> str | None:
        if self.dashboard_url is None:
            return None
        return f"{self.dashboard_url.rstrip('/')}/{page}?{urlencode(query)}".removesuffix("?")
