"""Chat Completions and Responses, at OpenAI and at Azure."""
