"""Shipped queries, explanations and the HTML report."""
