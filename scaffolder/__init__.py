"""Turn a YAML plan into a prompt eval whose verdict can be trusted."""
