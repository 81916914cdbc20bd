"""From lines that have been read to blocks and paragraphs, in reading order."""
