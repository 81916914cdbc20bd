"""From a scan to a level sheet of dark ink on white paper."""
