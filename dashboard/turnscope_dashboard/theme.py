"""Colours. Those of the charts are mid-tones, which read on the light and the dark background."""

BLUE, AMBER, TEAL, VIOLET = "#4c7ef3", "#e69a17", "#17a89b", "#9a6bf0"
RED, GREEN, GREY, PINK = "#e5484d", "#30a46c", "#8b919e", "#dd5fa8"
SERIES = [BLUE, AMBER, TEAL, VIOLET, PINK, "#7fa82e", "#38b6e6", GREY]
OUTCOMES = {
    "answered": TEAL,
    "running": BLUE,
    "paused": VIOLET,
    "refused": AMBER,
    "stopped": "#c8502a",
    "budget_exceeded": PINK,
    "failed": RED,
    "cancelled": "#a1866b",
    "unknown": GREY,
}

# Streamlit's own options. The fonts are the ones that it ships, so none is fetched.
THEME: dict[str, object] = {
    "theme.font": "sans-serif",
    "theme.headingFont": "sans-serif",
    "theme.codeFont": "monospace",
    "theme.baseFontSize": 15,
    "theme.baseRadius": "0.5rem",
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#3563e0",
    "theme.light.linkColor": "#2b57cf",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f5f6f9",
    "theme.light.textColor": "#1b2030",
    "theme.light.borderColor": "#e0e3ea",
    "theme.dark.primaryColor": "#4f7bf0",
    "theme.dark.linkColor": "#8fb0ff",
    "theme.dark.backgroundColor": "#11141b",
    "theme.dark.secondaryBackgroundColor": "#1a1e28",
    "theme.dark.textColor": "#e6e9f0",
    "theme.dark.borderColor": "#2c3240",
}
