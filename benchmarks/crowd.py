"""Eight clients send 1,000 queries to a running app. Prints its memory use, and checks that answers are not mixed up.

python -m benchmarks.crowd URL PID TEXT...
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
from gradio_client import Client

CLIENTS, QUERIES, ROUNDS = 8, 1000, 5


def main() -> None:
    url, pid, *texts = sys.argv[1:]
    clients = [
        Client(url, verbose=False, analytics_enabled=False, download_files=False) for _ in range(CLIENTS)
    ]
    each = QUERIES // CLIENTS // ROUNDS

    def ask(client: int, text: str) -> dict:
        return clients[client].predict(text, "", "stochastic", 1, api_name="/query")[2]

    alone = {text: ask(0, text) for text in texts}

    def wrong_answers(client: int, turn: int) -> int:
        """Counts one client's wrong answers. Every fifth query has a known answer; the rest are new, to miss caches."""
        known = [texts[(client + i) % len(texts)] for i in range(each)]
        answers = [
            ask(client, f"{text} {client}{turn}{i}" if i % 5 else text) for i, text in enumerate(known)
        ]
        return sum(answer != alone[text] for text, answer in zip(known[::5], answers[::5], strict=True))

    with ThreadPoolExecutor(CLIENTS) as pool:
        for turn in range(ROUNDS):
            wrong = sum(pool.map(wrong_answers, range(CLIENTS), [turn] * CLIENTS))
            megabytes = psutil.Process(int(pid)).memory_info().rss / 2**20
            print(
                f"{(turn + 1) * each * CLIENTS} queries: {megabytes:.0f} MB, {wrong} wrong answers",
                flush=True,
            )


if __name__ == "__main__":
    main()
