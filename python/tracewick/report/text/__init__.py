"""Turns tables into text for a terminal."""
