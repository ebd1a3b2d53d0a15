"""Erasing what was said in runs."""
