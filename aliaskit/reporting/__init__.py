"""Figures, pages, terminal tables and exports."""
