"""CPU time for a long conversation that is sent again with one more turn, beside nginx on the same bodies."""

import itertools
import json
from contextlib import closing

from bench.load import CHAT, SMALL, Caller, config_for, prose
from bench.report import Row
from bench.servers import Server, fake_engine, gateway, nginx, scratch
from bench.turns import ratio_row, take_turns

TOKENS = 100_000
CHARACTERS_IN_A_MESSAGE = 2000
TARGET = 3
ROUNDS = 7
# So few and short that the conversation grows by only a few percent before it starts over.
TURNS = 100
OPENING = json.dumps({"model": "m", **SMALL})[:-1].encode() + b', "messages": ['


def message(role: str, text: str) -> bytes:
    return json.dumps({"role": role, "content": text}).encode()


def body_of(messages: list[bytes]) -> bytes:
    return OPENING + b", ".join(messages) + b"]}"


def long_conversation(engine: Server) -> list[bytes]:
    """The fewest messages that have TOKENS by the engine's count. No two are alike."""
    text, messages = prose() * 2, []
    with closing(Caller(engine)) as caller:
        for number, role in enumerate(itertools.cycle(["user", "assistant"])):
            start = number * CHARACTERS_IN_A_MESSAGE
            messages.append(message(role, f"{number}. {text[start : start + CHARACTERS_IN_A_MESSAGE]}"))
            if (
                role == "user"
                and json.loads(caller.call(body_of(messages)))["usage"]["prompt_tokens"] >= TOKENS
            ):
                break
    return messages


class Talker:
    """Carries one conversation on. Each request adds an answer and a question that were never sent before."""

    def __init__(self, server: Server, path: str, history: list[bytes]) -> None:
        self._server, self._path, self._history = server, path, history
        self._numbers = itertools.count()

    def talk(self) -> int:
        messages = list(self._history)
        with closing(Caller(self._server, self._path)) as caller:
            for number in itertools.islice(self._numbers, TURNS):
                messages.append(message("assistant", f"Step {number} is done, and its tests pass."))
                messages.append(message("user", f"Thank you. Now go on to step {number + 1}."))
                caller.call(body_of(messages))
        return TURNS


def run() -> list[Row]:
    with (
        scratch() as folder,
        fake_engine(folder) as engine,
        nginx(folder / "buffering", engine, 1) as buffering,
        nginx(folder / "passing", engine, 1) as passing,
        gateway(folder, config_for(engine, 1)) as ours,
    ):
        history = long_conversation(engine)
        paths = {ours: CHAT, buffering: CHAT, passing: f"/large{CHAT}"}
        subjects = [(server, Talker(server, path, history).talk) for server, path in paths.items()]
        take_turns(subjects, 1)
        own, *plain = take_turns(subjects, ROUNDS)
    # nginx can read a body whole or pass it on as it comes, and the cheaper way counts.
    cheaper = min(plain, key=lambda costs: costs.microseconds_each)
    name = (
        f"{TOKENS:,} tokens and one more turn ({len(history)} messages, {len(body_of(history)) // 1024} KiB)"
    )
    return [ratio_row(name, own, cheaper, "nginx", TARGET)]
