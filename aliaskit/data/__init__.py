"""Frames, files and text in; levels, their counts and row codes out."""
