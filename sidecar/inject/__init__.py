"""Adds the gate to an operator's manifests, or removes it. Nothing here touches a cluster, or changes the input.

Begin with add_gates.py. It takes three steps, which are the folders `reads`, `decides` and `writes`.
"""
