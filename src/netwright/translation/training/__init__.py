"""`nmt train`."""
