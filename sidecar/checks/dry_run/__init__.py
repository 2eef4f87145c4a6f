"""Asking the API server whether it would accept an object."""
