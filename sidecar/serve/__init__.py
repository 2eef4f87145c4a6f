"""The sidecar: the supervisor, the worker, HTTP, reloading, the log, metrics and Events."""
