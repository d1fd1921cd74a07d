"""The scenarios that every connector must pass.

Describe a connector in a `harness.Harness`, and bind that to `suite.ConformanceSuite`. The
scenarios then drive it, through its framework's real client, against the model in `server`.
"""
