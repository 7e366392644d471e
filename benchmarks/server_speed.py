"""llama-server with no flags, over HTTP."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import builds
import requests
from harness import VARIANTKIT, interleaved, speed_row
from llama_speed import PHASES, quantised
from support.servers import serving

PROMPT_TOKENS, GENERATED = 2000, 40
"""Four of each just fit the default context."""
OURS, ONE_SLOT = "ours", "ours with -np 1"
_TOKENS = random.Random(0)


def _timings(address, tokens, prompt):
    body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True}
    return requests.post(f"{address}/completion", json=body, timeout=600).json()["timings"]


def _speeds(address, clients):
    """Each client sends a new prompt, and then goes on from it, so that the phases do not overlap."""
    prompts = [_TOKENS.choices(range(100, 30_000), k=PROMPT_TOKENS) for _ in range(clients)]
    with ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        read = sum(each["prompt_n"] for each in pool.map(partial(_timings, address, 1), prompts))
        seconds = time.perf_counter() - started
        later = list(pool.map(partial(_timings, address, GENERATED), prompts))
    assert read == clients * PROMPT_TOKENS
    assert all(each["prompt_n"] < GENERATED for each in later), later
    return read / seconds, sum(each["predicted_per_second"] for each in later)


def server():
    model, rows = quantised("llama", "Q8_0"), []
    run = partial(serving, VARIANTKIT, "run", "llama", "--model", model, "--")
    home = {"VARIANTKIT_HOME": builds.ours("llama", "portable").parents[2]}
    with ExitStack() as servers:
        starts = {OURS: run(env=home), ONE_SLOT: run("-np", "1", env=home)}
        starts[builds.NATIVE] = serving(builds.native("llama").programs / "llama-server", "-m", model)
        addresses = {name: servers.enter_context(start) for name, start in starts.items()}
        for clients, runs, title in ((1, 7, "one client"), (4, 3, "four clients")):
            names = [name for name in addresses if clients == 1 or name != ONE_SLOT]
            turns = interleaved(
                {name: partial(_speeds, addresses[name], clients) for name in names}, runs, warm_up=clients == 1
            )
            for place, phase in enumerate(PHASES):
                samples = {name: [each[place] for each in values] for name, values in turns.items()}
                targets = {builds.NATIVE: (1.7, 1.25)[place], ONE_SLOT: 0.95}
                rows += [
                    speed_row(f"{title}, {phase}", "tokens/s", samples[OURS], peer, samples[peer], target)
                    for peer, target in targets.items()
                    if peer in samples
                ]
    return rows
