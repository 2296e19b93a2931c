"""One ADK app a folder, so that `adk web` can be pointed here."""
