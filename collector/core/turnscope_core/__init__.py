"""What the agent and the store agree on: settings, prices, fingerprints and the loop rule."""
