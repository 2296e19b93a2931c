"""Altair charts. Each takes rows of a question's answer, and computes nothing from them."""
