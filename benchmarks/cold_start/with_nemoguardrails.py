from nemoguardrails import Guardrails, RailsConfig

rails = {
    "input": {"flows": ["regex check input"]},
    "config": {"regex_detection": {"input": {"patterns": ["zanzibar"]}}},
}
guardrails = Guardrails(RailsConfig.from_content(config={"models": [], "rails": rails}))
print(guardrails.check([{"role": "user", "content": "zanzibar"}]).status.value, flush=True)
