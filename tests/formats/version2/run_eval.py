"""Run the eval. `python run_eval.py --help` lists the commands."""

import sys

try:
    from scaffolder import main
except ModuleNotFoundError as error:
    sys.stderr.write(f"error: {error} in {sys.executable}\n")
    sys.stderr.write("   = help: use the Python that has plan-to-eval installed\n")
    sys.exit(2)  # A traceback would exit with 1, which means that the change does harm.

from experiment import experiment

if __name__ == "__main__":
    main(experiment)
