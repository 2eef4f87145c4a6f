"""The built-in kinds, one file each. A kind is imported only when it is configured."""
