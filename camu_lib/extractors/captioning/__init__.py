"""Image captioning, with local models or Gemini."""
