"""The page on which lines are corrected: its server, the folder behind it, the order of the lines, and training."""
