"""One module for each of the six sections. Descriptions here are the reference manual."""
