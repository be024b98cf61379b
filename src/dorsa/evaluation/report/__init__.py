"""The report: its content, and its setting as a page, PDF figures and LaTeX tables."""
