"""What the parts of a page are: tables, headings, lists, notes. It needs only the words' places and the rules."""
