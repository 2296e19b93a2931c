"""A document as text, Markdown or HTML. Each module makes text from traces harmless in its own."""
