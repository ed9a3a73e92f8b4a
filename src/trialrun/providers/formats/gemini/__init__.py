"""Gemini's API, which Vertex AI serves too."""
