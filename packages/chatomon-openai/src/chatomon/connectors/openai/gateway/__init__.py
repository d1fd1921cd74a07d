"""A policy in front of any OpenAI-compatible endpoint. `chatomon serve` runs it.

server, worker     The listening socket and the processes, and what each process holds.
app                The routes and limits. A request's turn is run by `protocol.Exchange`.
clients            Who may send requests.
http, events       One request and its response, and the framing of a stream.
upstream           The calls to the model.
policy, reloading  The policy as a guard, and how a changed file is taken up.
"""
