"""Which workloads get a gate, and which checks, routes and resources each gate has."""
