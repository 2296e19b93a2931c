"""Makes the store that `turnscope demo` shows."""
