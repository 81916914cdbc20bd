"""Line recognition."""
