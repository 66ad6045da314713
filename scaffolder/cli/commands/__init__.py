"""The commands of `scaffold`. Each imports its work when called, so that the others start fast."""
