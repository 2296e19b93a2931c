"""File access, and the inbox that writers drop spans into."""
