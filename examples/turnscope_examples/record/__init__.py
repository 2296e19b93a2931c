"""Records the sample traces by running the example apps through two simulated weeks."""
