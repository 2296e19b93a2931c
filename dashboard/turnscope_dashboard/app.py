"""One run of the dashboard: the frame, then the page that the address names."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from turnscope_analysis.metrics import metric_query
from turnscope_core.errors import TurnscopeError
from turnscope_dashboard import clock, live, markup
from turnscope_dashboard.access import visitor
from turnscope_dashboard.pages import (
    backtest,
    compare,
    health,
    incident,
    incidents,
    metrics,
    profile,
    sql,
    turn,
    turns,
)
from turnscope_dashboard.source import Source

# By path: the title, the entry of the menu that it belongs under, and what draws it.
PAGES: dict[str, tuple[str, str, Callable[[Source], None]]] = {
    "": ("Incidents", "", incidents.draw),
    "incident": ("Incident", "", incident.draw),
    "profile": ("Profile", "profile", profile.draw),
    "metrics": ("Metrics", "metrics", metrics.draw),
    "turns": ("Turns", "turns", turns.draw),
    "turn": ("Turn", "turns", turn.draw),
    "compare": ("Compare", "compare", compare.draw),
    "backtest": ("Backtest", "profile", backtest.draw),
    "health": ("Data health", "health", health.draw),
    "sql": ("SQL", "sql", sql.draw),
}
_MENU = {path: title for path, (title, under, _) in PAGES.items() if path == under}
_NEED_NO_TURNS = ("health", "sql")
_ICON = (Path(markup.__file__).parent / "templates" / "logo.svg").read_text("utf-8")


def draw(source: Source) -> None:
    pages = [
        st.Page(
            partial(draw_page, source, path),
            title=title,
            url_path=path or "incidents",
            default=not path,
        )
        for path, (title, _, _) in PAGES.items()
    ]
    st.navigation(pages, position="hidden").run()


def draw_page(source: Source, path: str) -> None:
    title, under, draw_body = PAGES[path]
    st.set_page_config(page_title=f"{title} · turnscope", page_icon=_ICON, layout="wide")
    markup.begin()
    try:
        try:
            clock.choose(source.settings.timezone)
        finally:
            _menu(source, under)
        live.refresh(source)
        if source.missing_store or not (path in _NEED_NO_TURNS or _has_turns(source)):
            _welcome(source)
        else:
            draw_body(source)
    except TurnscopeError as error:
        markup.notice(clock.reword(str(error)), tone="problem", link=("Start again", f"./{under}"))
        if not path:  # an unattended screen recovers by itself
            st.set_page_config(run_every=source.settings.refresh_seconds)


def _menu(source: Source, under: str) -> None:
    markup.show(
        "menu",
        menu=_MENU,
        current=under,
        store=source.store,
        clocks=clock.choices(),
        shown=clock.current(),
        visitor=visitor.current() if source.settings.has_login else None,
    )


def _has_turns(source: Source) -> bool:
    return bool(source.rows(metric_query("extent"))[0]["turns"])


def _welcome(source: Source) -> None:
    live.keep_current(source)
    has_spans = False
    if not source.missing_store:
        with source.snapshot() as snapshot:
            has_spans = not snapshot.is_empty
    markup.show("welcome", store=source.store, is_missing=source.missing_store, has_spans=has_spans)
