"""Errors, time, tasks, YAML, manifests, TLS and networking."""
