"""Echo, or sentiment_packed's model in batches, on LitServe. Usage: lit.py PORT WORK."""

import sys
from typing import Any

import litserve


class Echo(litserve.LitAPI):
    def predict(self, request: Any) -> Any:
        return request


class Sentiment(litserve.LitAPI):
    def setup(self, device: str) -> None:
        from benchmarks.work import load_sentiment_model

        self.model = load_sentiment_model()

    def predict(self, requests: list[Any]) -> list[Any]:
        predictions = self.model.predict([request["text"] for request in requests])
        return [{"predictions": [prediction]} for prediction in predictions]


if __name__ == "__main__":
    port, work = sys.argv[1:]
    api = Echo() if work == "echo" else Sentiment(max_batch_size=64, batch_timeout=0.01)
    litserve.LitServer(api, accelerator="cpu", timeout=False).run(
        host="127.0.0.1", port=int(port), log_level="warning", generate_client_file=False
    )
