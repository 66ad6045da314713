"""Running calls side by side, each within its time limit."""
