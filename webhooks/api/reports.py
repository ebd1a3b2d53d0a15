"""Decisions as a spreadsheet."""
