"""The client for the API server, its watches and discovery. It knows nothing of gates or checks."""
