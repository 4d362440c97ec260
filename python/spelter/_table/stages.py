"""A plan's stages as Spark's DataFrames of messages. Spark schedules the tasks and shuffles.

A task's error travels as a message, so that it reaches the caller as it was raised.
"""

import functools
import pickle
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_schema

import spelter
from spelter._native import Executors, Frame

# Its program, its number of tasks, the stages that send to it, and any DataFrame that it reads with
# the places of the columns.
Stage = tuple[list[bytes], int, list[Any], tuple[Any, list[int]] | None]
Batches = Iterable[pa.RecordBatch]
# Each is for a task of the next stage. An error is for task 0, and says so.
Messages = list[tuple[int, bytes, bool]]

_MESSAGES = pa.schema([("id", pa.int64()), ("message", pa.binary()), ("is_error", pa.bool_())])
_POLL_SECONDS = 0.05


def _run(program: list[bytes], number: int, received: list[bytes], rows: Any) -> Messages:
    try:
        with spelter.settings(threads=pyspark.TaskContext.get().cpus()):
            partition = None if rows is None else Frame.from_arrow(rows, False)
            sent = Executors.run_task(program, number, received, partition)
        return [(to, message, False) for to, message in sent]
    except Exception as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            frames = "".join(traceback.format_tb(error.__traceback__.tb_next))
            error.add_note(f"In an executor:\n{frames}".rstrip())
        return [(0, _pickled(error), True)]


def _pickled(error: Exception) -> bytes:
    try:
        whole: bytes = pyspark.cloudpickle.dumps(error)
        pickle.loads(whole)
    except Exception:
        return pickle.dumps(RuntimeError("".join(traceback.format_exception(error))))
    return whole


def _on_messages(program: list[bytes], batches: Batches) -> Messages:
    """Each task is sent a row with no message, so that it runs."""
    rows = [row for batch in batches for row in batch.to_pylist()]
    if errors := [(0, it["message"], True) for it in rows if it.get("is_error")]:
        return errors[:1]
    received = [it["message"] for it in rows if it.get("message")]
    return _run(program, rows[0]["id"], received, None) if rows else []


def _on_partition(program: list[bytes], width: int, batches: Batches) -> Messages:
    own = [it.select(range(width)) for it in batches]
    rows = pa.Table.from_batches(own) if own else None
    return _run(program, pyspark.TaskContext.get().partitionId(), [], rows)


def _sent(task: Callable[[Batches], Messages], batches: Batches) -> Iterator[pa.RecordBatch]:
    for row in task(batches):
        yield pa.record_batch([[it] for it in row], schema=_MESSAGES)


def _kept(task: Callable[[Batches], Messages], schema: pa.Schema, batches: Batches) -> Batches:
    for _, message, is_error in task(batches):
        if is_error:
            raise pickle.loads(message)
        yield from (
            it.rename_columns(schema.names).cast(schema) for it in pa.ipc.open_stream(message)
        )


def _inputs(session: Any, stage: Stage) -> tuple[Any, Callable[[Batches], Messages]]:
    """A DataFrame with a partition for each task, and what the task does with that."""
    program, tasks, senders, held = stage
    if held:
        table, places = held
        numbered = table.toDF(*(f"c{at}" for at in range(len(table.columns))))
        # Spark cannot send rows that have no columns.
        columns = [f"c{at}" for at in places] or [functions.lit(True)]
        return numbered.select(*columns), functools.partial(_on_partition, program, len(places))
    rows = session.range(0, tasks, 1, tasks)
    if senders:
        rows = rows.selectExpr("id", "binary(NULL) AS message", "false AS is_error")
        for sender in senders:
            rows = rows.union(_messages(session, sender))
        rows = rows.repartitionById(tasks, functions.col("id").cast("int"))
    return rows, functools.partial(_on_messages, program)


def _messages(session: Any, stage: Stage) -> Any:
    rows, task = _inputs(session, stage)
    return rows.mapInArrow(functools.partial(_sent, task), from_arrow_schema(_MESSAGES))


def frame(session: Any, stage: Stage, arrow_schema: pa.Schema, schema: Any) -> Any:
    """The rows of a last stage, which stay in Spark."""
    rows, task = _inputs(session, stage)
    return rows.mapInArrow(functools.partial(_kept, task, arrow_schema), schema)


def fetch(session: Any, stage: Stage, is_cancelled: Callable[[], bool]) -> list[bytes]:
    """The messages of a last stage. Another thread waits for them, so this one can give up."""
    tag = f"spelter-{uuid.uuid4().hex}"

    @pyspark.inheritable_thread_target(session)
    def collect() -> Any:
        session.addTag(tag)
        return _messages(session, stage).toArrow()

    waiter = futures.ThreadPoolExecutor(1)
    job = waiter.submit(collect)
    try:
        while not futures.wait([job], _POLL_SECONDS).done:
            if is_cancelled():
                raise KeyboardInterrupt
    finally:
        # The job may not have been handed to Spark yet.
        while not job.done():
            session.interruptTag(tag)
            futures.wait([job], _POLL_SECONDS)
        waiter.shutdown()
    rows = job.result().to_pylist()
    for row in rows:
        if row["is_error"]:
            raise pickle.loads(row["message"])
    return [row["message"] for row in rows]
