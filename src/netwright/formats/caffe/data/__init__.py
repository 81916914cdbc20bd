"""What the data layers read."""
