"""Measurements. Each reports ratios from one run, since rates drift between runs."""
