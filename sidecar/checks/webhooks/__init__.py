"""Calling a webhook directly, for the `crd` and `admission` kinds."""
