"""The app's git repository: refs, trees, and the snapshots that arms run in."""
