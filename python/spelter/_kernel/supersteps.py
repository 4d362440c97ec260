"""A bulk-synchronous generator as one program, which runs one superstep of many instances.

An instance's state is the number of the sync at which it waits, and the live variables that
differ from one instance or superstep to another. The library's `Kernel::check_step` says what the
program takes and gives.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from spelter._kernel.arithmetic import convert
from spelter._kernel.choices import present, rank_name, ranked_in
from spelter._kernel.control import Translator
from spelter._kernel.errors import Place, UnsupportedError
from spelter._kernel.generators import Field, cells_of, columns_of, row_at
from spelter._kernel.joins import UNASSIGNED, Variables, zip_scalars
from spelter._kernel.library import truth
from spelter._kernel.machine import Frame, call
from spelter._kernel.resumption import Resumable, Site
from spelter._kernel.values import (
    BOOL,
    FALSE,
    INT,
    ONE,
    TRUE,
    Generator,
    Intrinsic,
    Items,
    Range,
    Rows,
    Scalar,
    Sync,
    Thing,
    Value,
    describe,
    is_none,
    map_scalars,
    scalars,
)
from spelter._kernel.writer import Scope, UnreachableError, Writer, struct
from spelter._table.supersteps import GO_ON, HALT, RETURN, UNYIELDED

MESSAGES, ROWS = 0, 1
"""The program's appenders, apart from that of the states."""


class _NewSyncError(Exception):
    """A `yield` turns out to be a sync, so translation starts again."""

    def __init__(self, site: Site) -> None:
        self.site = site


class Arrival(NamedTuple):
    """At a sync, in the instances for which `condition` holds."""

    site: Site
    condition: Scalar
    halts: Scalar
    frame: Frame


class Signature(NamedTuple):
    inputs: tuple[Field, ...]
    outputs: tuple[Field, ...]
    messages: tuple[Field, ...]
    address: Field
    has_nulls: bool

    def write(self, t: Translator) -> tuple[Value, str]:
        """The roots are the generator function, and the arguments and keywords after its peer."""
        return TRUE, _Step(self, t).program()


class _Peer(Intrinsic):
    """What `spelter._table.supersteps.Peer` is to a generator that Python runs."""

    def __init__(self, w: Writer, signature: Signature) -> None:
        self._w, self._signature = w, signature
        self.with_nulls: set[str] = set()
        """The fields of messages that may be None."""
        self.syncs: set[Place] = set()
        """Where it has been asked for one."""
        methods: tuple[Callable[..., Value], ...] = (self.send, self.receive, self.sync)
        self._methods = {method.__name__: Thing(Intrinsic(method)) for method in methods}

    def __repr__(self) -> str:
        return "bsp"

    def attribute(self, name: str) -> Value:
        w, address = self._w, self._signature.address
        match name:
            case "id":
                held = address.held_as()
                return address.value(w, w.let(f"{held.name}(address)", held))
            case "peers" | "superstep":
                return w.let(name, INT, natural=True)
        if name not in self._methods:
            raise AttributeError(f"'Peer' object has no attribute {name!r}")
        return self._methods[name]

    def send(self, to: Value, /, *values: Value, **fields: Value) -> Value:
        w, signature = self._w, self._signature
        if fields and (values or set(fields) != {it.name for it in signature.messages}):
            raise TypeError(f"a message is ({', '.join(it.name for it in signature.messages)})")
        message = Items(values or tuple(fields.values()), tuple(fields))
        message = values[0] if len(values) == 1 else message
        if is_none(to := present(w, to)):
            w.fail(TypeError, "this value is None")
        if (number := signature.address.stored(w, to)) is None:
            raise TypeError(f"an address has to be a {signature.address.type}, not {describe(to)}")
        word = convert(w, signature.address.narrowed(w, number, TRUE), INT)
        cells = cells_of(w, signature.messages, self.with_nulls, message, "message")
        w.append(struct([word, *cells]), MESSAGES)
        return Thing(None)

    def receive(self) -> Value:
        first, count = (self._w.let(it, INT, natural=True) for it in ("first_message", "received"))
        return Rows(self._message, Range(first, ONE, count))

    def _message(self, w: Writer, position: Scalar) -> Value:
        return row_at("message", self._signature.messages, self.with_nulls, w, position)

    def sync(self, halt: Value = FALSE) -> Value:
        self.syncs.add(self._w.place)
        return Sync(truth(self._w, halt), self._w.place)

    def is_received(self, value: Value) -> bool:
        """Whether some part of it reads this superstep's messages."""
        if isinstance(value, Rows):
            return value.read == self._message
        return isinstance(value, tuple) and any(map(self.is_received, value))


class _Step:
    def __init__(self, signature: Signature, t: Translator) -> None:
        self._signature, self._t, self._w = signature, t, t.w
        self._peer, self._with_nulls = _Peer(t.w, signature), set[str]()
        self._variables = Variables(t.w)
        self._frames: dict[Site, Frame] = {}
        """What is kept at each sync, in terms of those variables."""
        self._nullable = {it.name for it in signature.inputs if signature.has_nulls}
        self._read = functools.partial(row_at, "column", signature.inputs, self._nullable)
        self._resumable: Resumable | None = None
        t.call = t.call._replace(emit=self._emit)

    def program(self) -> str:
        signature, outside = self._signature, self._t.outside
        # Some of their types are not known yet, and what is read from outside comes after them.
        own = len(signature.inputs) + len(signature.messages) + 7
        outside.parameters += [""] * own
        stretches = self._settled()
        slots, types = self._slots()
        body = self._body(None, *stretches[None], slots, types)
        for number, site in reversed(list(enumerate(self._frames, 1))):
            resumed = self._body(site, *stretches[site], slots, types)
            body = f"if(state.$0 == {number}, (\n{resumed}), (\n{body}))"
        state = struct(["i32", *types])
        outside.parameters[:own] = [
            "bounds: vec[i32]",
            *columns_of("column", signature.inputs, self._nullable),
            *("addresses: vec[i64]", "active: vec[i32]", f"states: vec[{state}]", "mail: vec[i32]"),
            *columns_of("message", signature.messages, self._peer.with_nulls),
            *("superstep: i64", "done: bool"),
        ]
        outside.parameters += [f"{rank_name(it)}: i64" for it in ranked_in(body)]
        sent = [it.element(it.name in self._peer.with_nulls) for it in signature.messages]
        given = [it.element(it.name in self._with_nulls) for it in signature.outputs]
        items = ["i32", state], ["i64", *sent], ["i32", *given]
        return _LOOP.format(struct(f"appender[{struct(it)}]" for it in items), body)

    def _settled(self) -> dict[Site | None, tuple[Scope, tuple[list[Arrival], str]]]:
        """Writes each stretch until the states, and the types of rows and messages, hold still."""
        while True:
            before = dict(self._frames), len(self._with_nulls), len(self._peer.with_nulls)
            stretches, sites = {}, list[Site | None]([None, *self._frames])
            try:
                for site in sites:
                    stretches[site] = self._w.apart(functools.partial(self._stretch, site))
                    sites += [it for it in self._frames if it not in sites]
            except _NewSyncError as found:
                assert self._resumable
                self._resumable.suspend_at(found.site)
                self._frames.clear()
                continue
            if before == (self._frames, len(self._with_nulls), len(self._peer.with_nulls)):
                return stretches

    def _stretch(self, site: Site | None) -> tuple[list[Arrival], str]:
        """From a sync, or from the start. Also gives the last state of the appenders."""
        w, t, arrivals = self._w, self._t, []
        w.out, w.conditions, self._peer.syncs = "out", (), set()
        if site:
            variables, stack = self._frames[site]
            frame = Frame(variables, (*stack, w.let("done", BOOL)))
        else:
            frame = self._started()
        assert self._resumable
        blocks, stops = self._resumable.after(site)
        exits = t.exits(self._function, blocks, frame)
        if not exits and not site:
            raise UnreachableError
        for stop in (it for it in exits if it in stops):
            condition, (variables, (*below, sync)) = exits[stop]
            frame = Frame(variables, tuple(below))
            if self._peer.is_received(frame):
                w.place = sync.place
                raise UnsupportedError("keep the list that `receive` gave past a `sync`")
            self._keep(stops[stop], frame)
            self._peer.syncs.discard(sync.place)
            arrivals.append(Arrival(stops[stop], condition, sync.halts, frame))
        if self._peer.syncs:
            w.place = min(self._peer.syncs)
            raise TypeError(UNYIELDED)
        return arrivals, w.out

    def _started(self) -> Frame:
        outside, args = self._t.outside, list[Value]([Thing(self._peer)])
        if self._signature.inputs:
            first, count = (Scalar(name, INT, natural=True) for name in ("first_row", "rows"))
            args.insert(0, Rows(self._read, Range(first, ONE, count)))
        args += [outside.load(slot) for slot in outside.items(1)]
        keywords = {key: outside.load(slot) for key, slot in outside.entries(2).items()}
        generator = call(self._t.call, outside.load(0), args, keywords)
        if not isinstance(generator, Generator):
            raise TypeError("a transducer has to `yield` its rows and its syncs")
        self._function, code = generator.function, outside.objects[generator.function].__code__
        self._resumable = self._resumable or Resumable(code)
        given = dict(zip(generator.names, generator.arguments, strict=True))
        return Frame(tuple(given.get(name, UNASSIGNED) for name in code.co_varnames), ())

    def _keep(self, site: Site, frame: Frame) -> None:
        def kept(value: Scalar) -> Scalar:
            """Only what the writer has named is computed within a superstep."""
            return self._variables.like(value) if re.search(r"\bv\d", value.text) else value

        if site in self._frames:
            self._frames[site] = zip_scalars(self._variables.widened, self._frames[site], frame)
        else:
            self._frames[site] = map_scalars(kept, frame)

    def _emit(self, value: Value) -> None:
        site = None
        match value:
            case Items((row, thing)) if isinstance(thing, Thing) and isinstance(thing.value, Site):
                value, site = row, thing.value
        if isinstance(value, Sync):
            if not site:
                raise UnsupportedError("sync in a generator that the transducer yields from")
            raise _NewSyncError(site)
        cells = cells_of(self._w, self._signature.outputs, self._with_nulls, value, "row")
        self._w.append(struct(["instance", *cells]), ROWS)

    def _slots(self) -> tuple[dict[str, int], list[str]]:
        """Each variable's place in the state, and the types of the places. Syncs share them."""
        places: dict[tuple[str, int], int] = {}
        slots: dict[str, int] = {}
        for frame in self._frames.values():
            used = Counter[str]()
            for variable in (it for it in scalars(frame) if it.text in self._variables.names):
                used[kind := variable.type.name] += 1
                slots[variable.text] = places.setdefault((kind, used[kind]), len(places))
        return slots, [kind for kind, _ in places]

    def _body(
        self,
        site: Site | None,
        scope: Scope,
        written: tuple[list[Arrival], str],
        slots: dict[str, int],
        types: list[str],
    ) -> str:
        """The text of a stretch, which gives the appenders, the vote and the next state."""
        w, (arrivals, out) = self._w, written
        own = [it.text for it in scalars(self._frames[site] if site else ()) if it.text in slots]
        loads = "".join(f"let {name} = state.${slots[name] + 1}; " for name in own)
        vote, point, values = str(RETURN), "0", [f"{kind}(0)" for kind in types]
        outer, w.scope = w.scope, scope
        for reached, condition, halts, frame in arrivals:
            vote = f"select({condition}, select({halts}, {HALT}, {GO_ON}), {vote})"
            point = f"select({condition}, {[*self._frames].index(reached) + 1}, {point})"
            for variable, value in self._variables.pairs(self._frames[reached], frame):
                slot = slots[variable.text]
                values[slot] = f"select({condition}, {value}, {values[slot]})"
        w.scope = outer
        return loads + scope.text(struct([out, struct([vote, struct([point, *values])])]))


_LOOP = """let peers = len(addresses);
let all = for(zip(active, states), {}, |outs, turn, own|
let instance = own.$0; let state = own.$1; let out = {{outs.$1, outs.$2}};
let address = lookup(addresses, i64(instance));
let first_row = i64(lookup(bounds, i64(instance)));
let rows = i64(lookup(bounds, i64(instance) + 1L)) - first_row;
let first_message = i64(lookup(mail, turn));
let received = i64(lookup(mail, turn + 1L)) - first_message;
let next = (
{});
{{merge(outs.$0, next.$1), next.$0.$0, next.$0.$1}});
{{result(all.$0), result(all.$1), result(all.$2)}}"""
