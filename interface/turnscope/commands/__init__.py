"""One module a command. Each names it `command`, and imports what it needs only when run."""
