MODEL = "gpt-4.1-mini-2025-04-14"
