"""Voice activity detection: where in a recording there is speech."""
