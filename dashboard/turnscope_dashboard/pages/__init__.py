"""One module a page. Each has `draw(source)`."""
