from guardrails import Guard
from guardrails.validators import FailResult, PassResult, Validator, register_validator


@register_validator("check", data_type="string")
class Check(Validator):
    def _validate(self, value, metadata):
        return FailResult(error_message="No.") if "zanzibar" in value else PassResult()


if not Guard().use(Check(on_fail="noop")).validate("zanzibar").validation_passed:
    print("blocked", flush=True)
