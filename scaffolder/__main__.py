"""`python -m scaffolder` is `scaffold`."""

from scaffolder.cli.scaffold import main

main()
