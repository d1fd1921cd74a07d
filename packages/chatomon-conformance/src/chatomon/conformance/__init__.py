"""The scenarios that every chatomon connector must pass, and a scripted model server."""
