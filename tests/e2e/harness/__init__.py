"""Runs build/release/tokenweir as a user would. Everything listens on loopback, on a port of its own."""

from .calls import CHAT, COMPLETIONS, EMBEDDINGS, HI, Call, Reply, chat, http_request, saying, words
from .certificates import Authority
from .engine import Engine
from .gateway import Gateway
from .mock import DONE, Exchange, answer, text_event, usage_event
from .policy import ADMIN_TOKEN, UPSTREAM_KEY, micro_usd, policy, price_of, secret_of
from .process import PATIENCE, run, wait_until
from .rig import Rig

__all__ = [
    "ADMIN_TOKEN", "CHAT", "COMPLETIONS", "DONE", "EMBEDDINGS", "HI", "PATIENCE", "UPSTREAM_KEY",
    "Authority", "Call", "Engine", "Exchange", "Gateway", "Reply", "Rig",
    "answer", "chat", "http_request", "micro_usd", "policy", "price_of", "run", "saying", "secret_of",
    "text_event", "usage_event", "wait_until", "words",
]  # fmt: skip
