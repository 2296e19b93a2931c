"""Observes the turns of a Google ADK app, and gives the guards their place in them."""
