//! Each operation of a term, on cells. Nothing branches: nulls and faults travel beside the values.

use std::sync::Arc;

use spelter::ir::BinaryOp::{self, And, Eq, Ge, Gt, Le, Lt, Max, Min, Ne, Or};
use spelter::ir::{self, Value, deeper};
use spelter::{Fragment, Literal, Scalar, Type};

use super::Emitter;
use super::cell::{Cell, Held, Integer, width_for};
use crate::execute::comprehension::Definition;
use crate::storage::Vector;
use crate::term::{Column, Op, Term};
use crate::{Class, DataType, Error};

impl Emitter<'_> {
    /// The cell of a term, which may be coded.
    pub(super) fn cell(&mut self, term: &Term) -> Cell {
        if let Some(known) = self.phase.cells.get(term) {
            return known.clone();
        }
        let cell = deeper(|| self.new_cell(term));
        self.phase.cells.insert(term.clone(), cell.clone());
        cell
    }

    pub(super) fn plain(&mut self, term: &Term) -> Cell {
        let cell = self.cell(term);
        self.resolve(cell)
    }

    /// An integer, or a bool as one.
    pub(super) fn integer(&mut self, cell: &Cell) -> Integer {
        match cell.held {
            Held::Integer(integer) => integer,
            _ => {
                let bounds =
                    self.draft.known(cell.value()).map_or((0, 1), |it| (it.into(), it.into()));
                Integer::new(self.draft.cast(cell.value(), Scalar::I32), bounds)
            }
        }
    }

    /// Whether a bool is true, and not null.
    pub(super) fn is_true(&mut self, cell: &Cell) -> Value {
        self.draft.and_if(cell.value(), cell.valid)
    }

    /// A cell that is null where any of `args` is, and has their faults.
    pub(super) fn strict(&mut self, held: Held, args: &[Cell]) -> Cell {
        let valid = self.draft.join(And, args.iter().map(|arg| arg.valid));
        Cell { held, valid, fault: self.draft.join(Max, args.iter().map(|arg| arg.fault)) }
    }

    /// Gives the cell a fault where it is not null and `is_fine` is false.
    pub(super) fn require(
        &mut self,
        cell: &mut Cell,
        is_fine: Value,
        fault: impl Fn() -> Error + 'static,
    ) {
        let (is_bad, code) = (self.draft.not(is_fine), self.draft.fault_code(fault));
        let is_bad = self.draft.and_if(is_bad, cell.valid);
        let code = self.draft.or_zero(Some(is_bad), code);
        cell.fault = self.draft.join(Max, [cell.fault, Some(code)]);
    }

    fn new_cell(&mut self, term: &Term) -> Cell {
        match term.op() {
            Op::Column(column) => return self.column(column),
            Op::Literal(value) => return self.literal(value, term.ty()),
            Op::Convert if *term.args()[0].ty() == DataType::Null => return self.null(term.ty()),
            Op::Case if term.ty().class() == Class::Opaque => {
                let args: Vec<Cell> = (term.args().iter())
                    .map(|arg| if arg.ty() == term.ty() { self.cell(arg) } else { self.plain(arg) })
                    .collect();
                return self.case(&args);
            }
            Op::Convert
                if let (Class::Opaque, DataType::Tensor(tensor)) =
                    (term.args()[0].ty().class(), term.ty()) =>
            {
                return self.converted_lists(&term.args()[0], *tensor);
            }
            &Op::Element { shows_gaps } => return self.tensor_element(term.args(), shows_gaps),
            Op::IsNull => return self.is_null(&term.args()[0]),
            _ => {}
        }
        let args: Vec<Cell> = term.args().iter().map(|arg| self.plain(arg)).collect();
        let held = match (term.op(), &args[..]) {
            (Op::Convert | Op::Dense, [x]) => return self.convert(term, x),
            (Op::Unary(_) | Op::Arithmetic(_), _) if term.ty().class() == Class::Integer => {
                return self.arithmetic(term, &args);
            }
            (&Op::Unary(op), [x]) => Held::Float(self.draft.push(ir::Op::Unary(op), &[x.value()])),
            (&Op::Arithmetic(op @ (Min | Max)), [a, b]) => {
                let takes_first = self.compare(if op == Min { Le } else { Ge }, term.args(), a, b);
                self.select(takes_first, &a.held, &b.held)
            }
            (&Op::Arithmetic(op), [a, b]) => {
                Held::Float(self.draft.binary(op, a.value(), b.value()))
            }
            (&Op::Floored(op), _) => return self.floored(op, term, &args),
            (&Op::Bare(op), [a, b]) if term.ty().class() == Class::Integer => {
                Held::Integer(self.wrapping(op, a, b))
            }
            (&Op::Bare(op), [a, b]) => {
                let value = self.draft.binary(op, a.value(), b.value());
                self.held_as(value)
            }
            (&Op::Compare(op), [a, b]) => Held::Bool(self.compare(op, term.args(), a, b)),
            (Op::Same, [a, b]) => return self.same(term.args(), a, b),
            (Op::And | Op::Or, _) => return self.connective(*term.op() == Op::Or, &args),
            (Op::Not, [x]) => Held::Bool(self.draft.not(x.value())),
            (Op::Case, _) => return self.case(&args),
            (Op::In(values), [x]) => Held::Bool(self.is_among(&term.args()[0], x, values)),
            (Op::Length, [Cell { held: Held::Bytes { length, .. }, .. }]) => Held::Integer(*length),
            (Op::Kernel(fragment), _) => return self.kernel(fragment, term.args(), &args),
            (op, _) => Held::Bool(
                self.draft.fail(Error::query(format!("internal error: {op:?} cannot run"))),
            ),
        };
        self.strict(held, &args)
    }

    fn column(&mut self, column: &Column) -> Cell {
        let schedule = self.schedule;
        match schedule.definitions.get(column) {
            Some(&Definition::Field(field)) => {
                let position = self.cell(&schedule.position);
                let vectors: Vec<_> =
                    schedule.batches.iter().map(|it| &it.columns[field]).collect();
                if let ([only], true) = (&vectors[..], schedule.is_read_late(field)) {
                    return Cell::of(Held::Coded(self.integer(&position), Arc::clone(only)));
                }
                let row = self.phase.contiguous.map_or(position.value(), |(_, row)| row);
                let index = self.draft.cast(row, Scalar::I64);
                self.load(&vectors, index)
            }
            Some(Definition::Fetched { row, vector }) => {
                let row = self.plain(row);
                let code = self.integer(&row);
                let bounds = (0, vector.len().max(1) as i128 - 1);
                let value = self.draft.cast_to(code.value, &width_for(bounds));
                let value = self.draft.or_zero(row.valid, value);
                Cell { held: Held::Coded(Integer::new(value, bounds), vector.clone()), ..row }
            }
            Some(Definition::Part { of, offset, bytes }) => self.part(of, *offset, *bytes),
            Some(Definition::Probe(probe)) => self.probe(probe),
            Some(Definition::Call { .. } | Definition::Position | Definition::Match) | None => {
                let why = format!("internal error: the column `{}` is not in reach", column.name);
                Cell::of(Held::Bool(self.draft.fail(Error::query(why))))
            }
        }
    }

    fn is_null(&mut self, term: &Term) -> Cell {
        let mut cell = self.cell(term);
        while matches!(&cell.held, Held::Coded(_, vector) if vector.may_be_null()) {
            if let Held::Coded(code, vector) = &cell.held
                && vector.ty().class() == Class::Opaque
                && !matches!(vector.layout, crate::storage::Layout::Coded { .. })
            {
                // Only its validity can be read, so other bools take the place of its values.
                let layout =
                    crate::storage::Layout::Bools(vector.valid.clone().expect("it may be null"));
                let flags = Vector { ty: DataType::Bool, layout, ..Vector::clone(vector) };
                cell.held = Held::Coded(*code, Arc::new(flags));
            }
            cell = self.decode(&cell);
        }
        let valid = self.draft.or_true(cell.valid);
        Cell { held: Held::Bool(self.draft.not(valid)), valid: None, fault: cell.fault }
    }

    pub(super) fn null(&mut self, ty: &DataType) -> Cell {
        let d = &mut self.draft;
        let zero = Integer::new(d.constant(0i32), (0, 0));
        let held = match ty.class() {
            Class::Bool => Held::Bool(d.constant(false)),
            Class::Integer => Held::Integer(zero),
            Class::Float(scalar) => Held::Float(d.constant(Literal::float(scalar, 0.0))),
            Class::Bytes => Held::Bytes { address: d.constant(0i64), length: zero },
            Class::Opaque => {
                Held::Coded(zero, Arc::new(Vector::from_values(ty.clone(), &[crate::Value::Null])))
            }
        };
        Cell { held, valid: Some(d.constant(false)), fault: None }
    }

    fn literal(&mut self, value: &crate::Value, ty: &DataType) -> Cell {
        Cell::of(match (value, ty.class()) {
            (crate::Value::Bool(truth), _) => Held::Bool(self.draft.constant(*truth)),
            (&crate::Value::Integer(number), _) => Held::Integer(self.number(number)),
            (&crate::Value::Float(number), Class::Float(scalar)) => {
                Held::Float(self.draft.argument(Literal::float(scalar, number)))
            }
            (crate::Value::Bytes(bytes), _) => {
                self.draft.owners.push(Arc::new(bytes.clone()));
                let address = self.draft.argument(bytes.as_ptr().expose_provenance() as i64);
                Held::Bytes { address, length: self.number(bytes.len() as i128) }
            }
            _ => return self.null(ty),
        })
    }

    fn compare(&mut self, op: BinaryOp, terms: &[Term], a: &Cell, b: &Cell) -> Value {
        if terms.iter().any(|term| *term.ty() == DataType::Null) {
            return self.draft.constant(false);
        }
        match (&a.held, &b.held) {
            (&Held::Float(a), &Held::Float(b)) => self.compare_floats(op, a, b),
            (Held::Bytes { .. }, _) => self.compare_strings(op, terms, a, b),
            _ => {
                let (a, b) = (self.integer(a), self.integer(b));
                // The bounds may allow only orders that all give one answer.
                let (may_tie, tie) = (a.least <= b.greatest && b.least <= a.greatest, [0, 0]);
                let orders = [
                    (a.least < b.greatest, [0, 1]),
                    (may_tie, tie),
                    (a.greatest > b.least, [1, 0]),
                ];
                let may_give = |answer| {
                    orders.iter().any(|&(may, pair)| may && op.apply_wide(pair) == Ok(answer))
                };
                if may_give(0) != may_give(1) {
                    return self.draft.constant(may_give(1));
                }
                let [a, b] = self.in_one_width([a, b], a.union(b));
                self.draft.binary(op, a, b)
            }
        }
    }

    /// NaN equals itself, and is above all else.
    fn compare_floats(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let d = &mut self.draft;
        let mut at_most = |a, b| {
            let (ordered, is_nan) = (d.binary(Le, a, b), d.binary(Ne, b, b));
            d.or(ordered, is_nan)
        };
        let (up, down) = (at_most(a, b), at_most(b, a));
        let truth = match op {
            Le | Gt => up,
            Ge | Lt => down,
            _ => d.and(up, down),
        };
        if matches!(op, Le | Ge | Eq) { truth } else { d.not(truth) }
    }

    fn same(&mut self, terms: &[Term], a: &Cell, b: &Cell) -> Cell {
        let equal = match (&a.held, self.draft.known(b.value())) {
            (&Held::Bool(a), Some(true)) => a,
            _ => self.compare(Eq, terms, a, b),
        };
        let mut cell = self.strict(Held::Bool(equal), &[a.clone(), b.clone()]);
        let mut truth = self.is_true(&cell);
        if let (Some(a), Some(b)) = (a.valid, b.valid) {
            let either = self.draft.or(a, b);
            let neither = self.draft.not(either);
            truth = self.draft.or(truth, neither);
        }
        (cell.held, cell.valid) = (Held::Bool(truth), None);
        cell
    }

    fn is_among(&mut self, term: &Term, cell: &Cell, values: &[crate::Value]) -> Value {
        let mut any = self.draft.constant(false);
        for value in values {
            let terms = [term.clone(), Term::literal(value.clone(), term.ty().clone())];
            let other = self.literal(value, term.ty());
            let equal = self.compare(Eq, &terms, cell, &other);
            any = self.draft.or(any, equal);
        }
        any
    }

    /// `and`, which false decides, or `or`, which true does.
    fn connective(&mut self, decider: bool, args: &[Cell]) -> Cell {
        let (mut decided, mut fault) = (None, None);
        for arg in args {
            let own = arg.fault.map(|code| {
                let is_reached = decided.map(|decided| self.draft.not(decided));
                self.draft.or_zero(is_reached, code)
            });
            fault = self.draft.join(Max, [fault, own]);
            let decides = if decider { arg.value() } else { self.draft.not(arg.value()) };
            let decides = self.draft.and_if(decides, arg.valid);
            decided = self.draft.join(Or, [decided, Some(decides)]);
        }
        let decided = decided.unwrap_or_else(|| self.draft.constant(false));
        let all_valid = self.draft.join(And, args.iter().map(|arg| arg.valid));
        let valid = all_valid.map(|all| self.draft.or(all, decided));
        let truth = if decider { decided } else { self.draft.not(decided) };
        Cell { held: Held::Bool(truth), valid, fault }
    }

    fn case(&mut self, args: &[Cell]) -> Cell {
        let (arms, otherwise) = args.as_chunks::<2>();
        let mut rest = otherwise[0].clone();
        for [when, then] in arms.iter().rev() {
            let is_taken = self.is_true(when);
            if let Some(known) = self.draft.known(is_taken) {
                let taken = if known { then } else { &rest };
                rest = Cell {
                    fault: self.draft.join(Max, [when.fault, taken.fault]),
                    ..taken.clone()
                };
                continue;
            }
            let is_null =
                |cell: &Cell| cell.valid.is_some_and(|it| self.draft.known(it) == Some(false));
            let held = match (&then.held, &rest.held) {
                (kept @ Held::Coded(..), _) if is_null(&rest) => kept.clone(),
                (_, kept @ Held::Coded(..)) if is_null(then) => kept.clone(),
                (yes, no) => self.select(is_taken, yes, no),
            };
            let d = &mut self.draft;
            let mut either = |a: Option<Value>, b: Option<Value>, absent: Literal| {
                a.or(b)?;
                let [a, b] = [a, b].map(|it| it.unwrap_or_else(|| d.constant(absent)));
                Some(d.select(is_taken, a, b))
            };
            let valid = either(then.valid, rest.valid, true.into());
            let fault = either(then.fault, rest.fault, 0i32.into());
            rest = Cell { held, valid, fault: d.join(Max, [when.fault, fault]) };
        }
        rest
    }

    fn select(&mut self, condition: Value, yes: &Held, no: &Held) -> Held {
        let mut integer = |a: Integer, b: Integer| {
            let [yes, no] = self.in_one_width([a, b], a.union(b));
            Integer::new(self.draft.select(condition, yes, no), a.union(b))
        };
        match (yes, no) {
            (&Held::Integer(a), &Held::Integer(b)) => Held::Integer(integer(a, b)),
            (&Held::Bytes { address: a, length: m }, &Held::Bytes { address: b, length: n }) => {
                Held::Bytes { length: integer(m, n), address: self.draft.select(condition, a, b) }
            }
            (&Held::Bool(a), &Held::Bool(b)) => Held::Bool(self.draft.select(condition, a, b)),
            (&Held::Float(a), &Held::Float(b)) => Held::Float(self.draft.select(condition, a, b)),
            _ => Held::Bool(
                self.draft.fail(Error::query("a list or a struct can be chosen only against NULL")),
            ),
        }
    }

    fn kernel(&mut self, fragment: &Fragment, terms: &[Term], args: &[Cell]) -> Cell {
        let d = &mut self.draft;
        let value = |((term, arg), (_, ty)): ((&Term, &Cell), (&str, &Type))| match (
            term.as_literal(),
            ty.element().and_then(Type::as_scalar),
        ) {
            (Some(crate::Value::Bytes(bytes)), Some(scalar)) => d.checked(bytes, scalar),
            _ => d.cast_to(arg.value(), ty),
        };
        let values: Vec<_> = terms.iter().zip(args).zip(fragment.signature()).map(value).collect();
        let result = fragment.result_type();
        let (flag, number) = (result.fields().first(), result.fields().last().unwrap_or(result));
        let zero = d.constant(Literal::integer(number.as_scalar().unwrap_or(Scalar::I64), 0));
        let mut cell = self.strict(Held::Bool(zero), args);
        let mut value = match self.live(&cell).filter(|_| !fragment.is_total()) {
            Some(live) => {
                let d = &mut self.draft;
                let fields = [d.constant(false), d.cast_to(zero, number)];
                let nothing = if flag.is_some() { d.structure(&fields) } else { fields[1] };
                d.only_if(live, nothing, |d| d.inline(fragment, &values))
            }
            None => self.draft.inline(fragment, &values),
        };
        if flag.is_some() {
            let is_present = self.draft.field(value, 0);
            cell.valid = Some(self.draft.and_if(is_present, cell.valid));
            value = self.draft.field(value, 1);
        }
        Cell { held: self.held_as(value), ..cell }
    }

    /// The rows that are alive, and in which the cell is neither null nor a fault.
    pub(super) fn live(&mut self, cell: &Cell) -> Option<Value> {
        let is_sound = cell.fault.map(|code| self.draft.with(Eq, code, 0));
        self.draft.join(And, [self.phase.alive, cell.valid, is_sound])
    }

    /// Any scalar of the IR, as a cell holds it.
    fn held_as(&mut self, value: Value) -> Held {
        let bounds = match self.draft.ty(value).as_scalar() {
            Some(Scalar::Bool) => return Held::Bool(value),
            Some(scalar) if scalar.is_float() => return Held::Float(value),
            Some(scalar) => scalar.integer_range(),
            None => (i128::MIN, i128::MAX),
        };
        Held::Integer(Integer::new(self.draft.cast_to(value, &width_for(bounds)), bounds))
    }
}
