"""What the input says: its objects, how they belong together, and what an earlier run has left in them."""
