"""netwright."""
