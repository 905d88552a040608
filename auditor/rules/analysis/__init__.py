"""Calculations that several rules share."""
