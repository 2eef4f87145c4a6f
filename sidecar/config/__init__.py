"""From the environment and YAML to checks, with the place of each mistake."""
