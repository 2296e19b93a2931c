"""What a user sets up: the ADK plugin that joins the recorder and the guards."""
