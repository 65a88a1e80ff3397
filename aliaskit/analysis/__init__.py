"""Simulation, audit, sizing, effects and comparison."""
