"""`scaffold check`: the rules, what they run over, and how their findings are shown."""
