"""Find the runaway loop or the cost spike in an LLM agent, and its cause."""
