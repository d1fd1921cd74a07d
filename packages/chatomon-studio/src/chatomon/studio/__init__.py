"""The chatomon command: chat, evaluation, audit summaries and the web studio."""
