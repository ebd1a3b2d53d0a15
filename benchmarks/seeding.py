"""Fills a store with copies of one real finished run, far faster than running them."""

import secrets
import time
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from connectors.common.text import DAY
from jobs.model import Spec
from jobs.rules import indexes
from jobs.rules.runs import start
from jobs.store import codec, ids, keys

_BATCH = 500


def clone(store: Any, run_id: str, copies: int) -> dict[str, str]:
    """Copy the run under new ids, spread over the past week. Gives each copy's idempotency key by its id."""
    spec = codec.decode({name.decode(): part.decode() for name, part in store.hgetall(keys.run(run_id)).items()}).spec
    commands = list(_commands(store, run_id.encode()))
    connection = store.connection_pool.get_connection()
    template, originals = b"".join(connection.pack_commands(commands)), _names(run_id, spec, spec.idempotency_key)
    now, made = time.time(), {}
    for first in range(0, copies, _BATCH):
        batch = []
        for number in range(first, min(first + _BATCH, copies)):
            copy_id = ids.new(now - 7 * DAY * (1 - number / copies))
            made[copy_id] = key = secrets.token_hex(len(spec.idempotency_key))[: len(spec.idempotency_key)]
            packed = template
            # Each name keeps its length, so the commands need not be packed again.
            for old, new in zip(originals, _names(copy_id, spec, key), strict=True):
                packed = packed.replace(old, new)
            batch.append(packed)
        connection.send_packed_command([b"".join(batch)])
        for _ in range(len(batch) * len(commands)):
            connection.read_response()
    store.connection_pool.release(connection)
    return made


def _names(run_id: str, spec: Spec, key: str) -> list[bytes]:
    """All that tells one run's records from another's. Effect ids share the part after `run_`."""
    record = start.record_name(structs.replace(spec, idempotency_key=key))
    return [name.encode() for name in (run_id.removeprefix("run_"), key, indexes.request(key), record)]


def _commands(store: Any, run_id: bytes) -> Iterator[tuple[object, ...]]:
    """Commands that write again everything lasting that mentions the run."""
    for key in set(store.scan_iter("stopline:*")):
        if store.ttl(key) != -1:
            continue
        match store.type(key):
            case b"hash" if run_id in key:
                yield "HSET", key, *_flat(store.hgetall(key))
            case b"list" if run_id in key:
                yield "RPUSH", key, *store.lrange(key, 0, -1)
            case b"string" if run_id in key + (value := store.get(key)):
                yield "SET", key, value
            case b"zset" if (score := store.zscore(key, run_id)) is not None:
                yield "ZADD", key, score, run_id
            case b"stream":
                yield from (("XADD", key, "*", *_flat(e)) for _, e in store.xrange(key) if run_id in e.values())


def _flat(fields: dict[bytes, bytes]) -> list[bytes]:
    return [part for pair in fields.items() for part in pair]
