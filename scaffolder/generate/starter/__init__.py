"""First plans for `scaffold init`, and the bundled examples."""
