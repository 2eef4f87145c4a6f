"""The built-in kinds. They use only the plugin API, and a kind is imported only when it is configured."""
