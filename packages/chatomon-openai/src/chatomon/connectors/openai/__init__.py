"""Guards the Chat Completions protocol: in the OpenAI client, and in a gateway."""
