"""Adds the gate to an operator's manifests, or removes it. Nothing here touches a cluster, or changes the input."""
