"""What a kind of check is made of. Kinds import these names from `sidecar`."""
