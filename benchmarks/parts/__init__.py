"""Each part is a function from the lab to Markdown."""
