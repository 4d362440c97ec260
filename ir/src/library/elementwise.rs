//! Whole-vector operations that are one loop each: arithmetic, zips, projections and permutations.
//!
//! Each writes its plain definition, and notes in `origins` what a fold could use instead.

use super::Built;
use super::origins::{Formula, Origin};
use crate::{
    BinaryOp, Builder, BuilderType, Literal, MergeOp, Op, Requirement, Scalar, Type, Value,
};

impl Builder {
    /// `0, 1, ..` for each element of a vector, or up to an `i64`.
    pub fn range(&mut self, of: Value) -> Built {
        let rows = if *self.ty(of) == Type::I64 { of } else { self.push(Op::Len, &[of])? };
        let indices = self.indices(rows)?;
        let range = self.map(&[indices], Type::I64, |_, row| Ok(row[0]))?;
        Ok(self.origins.note(range, Origin::Formula(Formula::index(of, rows))))
    }

    /// An arithmetic `op` on each row of the vectors among `args`; the others apply to every row.
    /// An `i32` literal takes the type of the elements, if that holds it exactly.
    pub fn elementwise(&mut self, op: Op, args: &[Value]) -> Built {
        let Some(element) = args.iter().find_map(|&arg| self.ty(arg).element()).cloned() else {
            return self.push(op, args);
        };
        let is_vector: Vec<bool> = args.iter().map(|&a| self.ty(a).element().is_some()).collect();
        let vectors: Vec<Value> =
            args.iter().zip(&is_vector).filter_map(|(&arg, is)| is.then_some(arg)).collect();
        let args = args.iter().map(|&arg| self.adapt(arg, &element)).collect::<Built<Vec<_>>>()?;
        let result = self.map(&vectors, element, |b, row| {
            let mut row = row.iter().copied();
            let operand = |(&arg, &is): (_, &bool)| if is { row.next() } else { Some(arg) };
            let operands: Vec<Value> = args.iter().zip(&is_vector).filter_map(operand).collect();
            b.push(op.clone(), &operands)
        })?;
        if let Some(formula) = Formula::applied(self, op, &args) {
            self.origins.note(result, Origin::Formula(formula));
        }
        Ok(result)
    }

    /// A vector of structs, from vectors or iterators of one length. One alone is not wrapped.
    pub fn zip(&mut self, inputs: &[Value]) -> Built {
        let types = inputs.iter().map(|&it| self.element_type(it)).collect::<Built<Vec<_>>>()?;
        if let [only] = &types[..] {
            return self.map(inputs, only.clone(), |_, row| Ok(row[0]));
        }
        let zipped = self.map(inputs, Type::structure(types), Builder::zipped)?;
        Ok(self.origins.note(zipped, Origin::Zip(inputs.into())))
    }

    /// Field `index` of each struct of a vector.
    pub fn project(&mut self, rows: Value, index: usize) -> Built {
        let column = self.plain_projection(rows, index)?;
        if let Some(&Origin::Scatter { source, positions }) = self.origins.of(rows) {
            let source = self.plain_projection(source, index)?;
            self.origins.note(column, Origin::Scatter { source, positions });
        }
        Ok(column)
    }

    /// The elements of `vector` at `positions`.
    pub fn gather(&mut self, vector: Value, positions: Value) -> Built {
        let element = self.element_type(vector)?;
        self.map(&[positions], element, |b, row| b.push(Op::Lookup, &[vector, row[0]]))
    }

    /// Where each row goes when the rows are ordered stably by their `ids`, which are numbers.
    pub fn partition(&mut self, ids: Value) -> Built {
        if !self.element_type(ids)?.as_scalar().is_some_and(Scalar::is_number) {
            return Err(self.error(format!("`partition` takes numbers, not {}", self.ty(ids))));
        }
        let order = self.push(Op::Order { descending: false }, &[ids])?;
        let positions = self.inverse(order)?;
        Ok(self.origins.note(positions, Origin::Partition { ids, order }))
    }

    /// `vector` with each element moved to its position. Faults unless those are a permutation.
    pub fn scatter(&mut self, vector: Value, positions: Value) -> Built {
        let element = self.element_type(vector)?;
        if *self.ty(positions) != Type::vector(Type::I64) {
            let found = self.ty(positions);
            return Err(self.error(format!("the positions must be vec[i64], not {found}")));
        }
        let sources = match self.origins.of(positions) {
            Some(&Origin::Partition { order, .. }) => order,
            _ => self.inverse(positions)?,
        };
        let (rows, zero) = (self.push(Op::Len, &[vector])?, self.literal(0i64)?);
        let rows = self.indices(rows)?;
        let scattered = self.map(&[rows, sources], element, |b, row| {
            // With as many rows as slots, a position that is repeated or outside leaves one empty.
            let filled = b.binary(BinaryOp::Ge, row[1], zero)?;
            let source = b.require(Requirement::Permutation, filled, row[1])?;
            b.push(Op::Lookup, &[vector, source])
        })?;
        Ok(self.origins.note(scattered, Origin::Scatter { source: vector, positions }))
    }

    /// For each position, a row that names it, or else -1.
    fn inverse(&mut self, positions: Value) -> Built {
        let rows = self.push(Op::Len, &[positions])?;
        let indices = self.indices(rows)?;
        let empty = self.map(&[indices], Type::I64, |b, _| b.literal(-1i64))?;
        let slots = BuilderType::VecMerger(Type::I64, MergeOp::Max.into());
        let slots = self.push(Op::New(slots), &[empty])?;
        let slots = self.for_each(slots, &[positions], |b, params| {
            let inside = b.is_below(params[2], rows)?;
            let item = b.push(Op::Struct, &[params[2], params[1]])?;
            b.push(Op::Merge, &[params[0], item, inside])
        })?;
        self.push(Op::Result, &[slots])
    }

    fn plain_projection(&mut self, rows: Value, index: usize) -> Built {
        let Some(field) = self.element_type(rows)?.fields().get(index).cloned() else {
            return Err(self.error(format!("{} has no field ${index}", self.ty(rows))));
        };
        let column = self.map(&[rows], field, |b, row| b.field(row[0], index))?;
        if let Some(Origin::Zip(columns)) = self.origins.of(rows)
            && !self.function().op(columns[index]).is_iterator()
        {
            self.origins.note_copy(column, columns[index]);
        }
        Ok(column)
    }

    fn adapt(&mut self, operand: Value, element: &Type) -> Built {
        let written = self.function().literal(operand).filter(|it| it.scalar() == Scalar::I32);
        let exact = written.zip(element.as_scalar()).and_then(|(written, scalar)| {
            let adapted = Literal::integer(scalar, written.as_integer());
            let is_same = adapted.cast(Scalar::F64) == written.cast(Scalar::F64);
            (scalar.is_number() && is_same).then_some(adapted)
        });
        exact.map_or(Ok(operand), |literal| self.literal(literal))
    }
}
