"""From the cells of a table to each number's figures and changes. Nothing here decides."""
