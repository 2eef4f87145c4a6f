"""Turns the decisions into objects, and the objects into text."""
