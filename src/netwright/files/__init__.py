"""Reading bytes and text with positions, and writing files whole or not at all."""
