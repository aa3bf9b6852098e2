"""Rendering a report as text, Markdown, LaTeX, CSV or JSON."""
