"""Plots and HTML pages, and the measurements in them."""
