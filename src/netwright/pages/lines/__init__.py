"""Finding the lines of text on a sheet, and cutting them out."""
