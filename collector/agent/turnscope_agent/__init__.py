"""What runs in the user's process: the connector, its guards, branches and export."""
