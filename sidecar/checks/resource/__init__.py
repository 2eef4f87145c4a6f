"""The `resource` kind and its rules for a status."""
