"""All of git: the app's versions as listings, and as folders that an arm can run in."""
