"""Small ADK apps that show the connector and its guards, and the traffic made with them."""
