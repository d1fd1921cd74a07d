from langchain.agents.middleware import PIIDetectionError, PIIMiddleware
from langchain_core.messages import HumanMessage

check = PIIMiddleware("word", detector="zanzibar", strategy="block")
try:
    check.before_model({"messages": [HumanMessage("zanzibar")]}, None)
except PIIDetectionError:
    print("blocked", flush=True)
