"""Errors, YAML, manifests, TLS and networking."""
