"""Small real ADK apps, on a scripted model unless a Gemini key is set."""
