"""What DSPy loads only when a model is first called."""

import os

import dspy
import dspy.clients.costs
import dspy.clients.execution
import json_repair  # noqa: F401
from dspy.clients.model_metadata import source_info

for name in ("LM", "Predict", "ChatAdapter", "JSONAdapter", "XMLAdapter"):
    getattr(dspy, name)
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # As a worker sets it.
source_info()
