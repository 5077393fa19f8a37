"""`tf-memory exec`: Medea's node protocol, for programs in any language."""

import json
from typing import Any, NoReturn

from tf_memory import InputError, StoreError, TooLargeError, WorkflowMemory
from tf_memory.model.limits import MAX_VALUE_BYTES
from tf_memory_console.cli import options, stdin
from tf_memory_console.cli.output import without_passwords
from tf_memory_console.cli.session import Session
from tf_memory_console.text import labels

MAX_REQUEST_BYTES = 16 * MAX_VALUE_BYTES
"""Room for a value and a default with every byte escaped."""

_WORKFLOW = options.workflow("The workflow. Any id will do.", required=True)
_REASON = options.value("--reason", "TEXT", "Journal the writes, with this reason.")
_EXAMPLE = 'Send one object a line, such as {"operation": "get", "key": "cursor"}.'


@options.command(
    [options.TENANT, _WORKFLOW, options.CREATE, _REASON, options.LIVE],
    ["exec -t acme -w order-sync < requests.jsonl"],
    writing=True,
)
async def run(session: Session) -> None:
    """Answer the requests of Medea's memory node.

    A JSON request a line comes in, such as {"operation": "set", "key": "a", "value": 1}, and its
    output or {"error": ...} goes out at once. These are a workflow's own writes: they are
    journaled only if --reason is given.
    """
    tenant = await session.tenant()
    workflow = await session.workflow(tenant, any_id=True)
    assert workflow is not None
    if (reason := session.reason) is not None:
        tenant = session.store.tenant(tenant.name, actor=session.operator.actor, reason=reason)
    memory, answered = tenant.workflow(workflow), 0
    session.if_interrupted = "No request was answered."
    async for line in stdin.lines(MAX_REQUEST_BYTES):
        if line is not None and not line.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        session.out.json(await _answer(memory, line))
        session.out.flush()
        answered += 1
        session.if_interrupted = f"Requests answered: {answered:,}."


async def _answer(memory: WorkflowMemory, line: bytes | None) -> dict[str, Any]:
    try:
        return await memory.execute(_request(line))
    except StoreError as error:
        return {"error": without_passwords(labels.problem(error, reveal=True))}


def _request(line: bytes | None) -> Any:
    if line is None:
        raise TooLargeError(f"The line is longer than {MAX_REQUEST_BYTES:,} bytes", _EXAMPLE)
    try:  # not orjson, which rounds big integers
        return json.loads(line.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except ValueError as error:
        raise InputError(f"The line is not JSON in UTF-8: {error}", _EXAMPLE) from None
    except RecursionError:
        raise TooLargeError("The request is nested too deeply", "Flatten it.") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")
