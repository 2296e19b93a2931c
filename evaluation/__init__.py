"""How well incidents are found: on simulated traffic, and on real agents' trajectories."""
