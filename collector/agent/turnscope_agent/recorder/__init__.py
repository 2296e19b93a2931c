"""Records the turns of a Google ADK app. What acts on a turn does so as an `Interceptor`."""
