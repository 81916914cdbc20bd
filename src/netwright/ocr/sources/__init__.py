"""Lines of ground truth from folders, lists, .lstmf files, and PAGE and ALTO XML."""
