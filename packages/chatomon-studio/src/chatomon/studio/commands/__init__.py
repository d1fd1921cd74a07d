"""What each command does. `chatomon.studio.cli` imports only the one that is run."""
