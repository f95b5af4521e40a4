"""Requests to a model, wherever it runs: a URL, or a deployed service."""
