"""What a run shows of itself: report.html, and event files for TensorBoard."""
