//! Values to bytes and back. Scalars are little-endian, structs are packed, and a vector or a
//! dictionary is an `i64` count and then its elements or entries.
//!
//! A read past the end gives zeros, so offsets are checked only where a count is trusted, and at
//! the end. What is allocated is thus bounded by the bytes that there are.

use super::Built;
use crate::BinaryOp::{Add, And, Div, Eq, Ge, Le, Mul, Or, Shl, Shr, Sub};
use crate::typing::{plain, well_formed};
use crate::{Builder, BuilderType, Monoid, Op, Requirement, Scalar, Type, Value, deeper};

const BYTE: Type = Type::Scalar(Scalar::U8);

/// A value that was read, and the offset after it.
type Read = Built<(Value, Value)>;

impl Builder {
    /// The bytes of `value`, as a `vec[u8]`.
    pub fn serialize(&mut self, value: Value) -> Built {
        plain(self.ty(value), "what is serialized").map_err(|why| self.error(why))?;
        let bytes = self.appender(BYTE)?;
        let bytes = self.write(bytes, value)?;
        self.push(Op::Result, &[bytes])
    }

    /// The value of type `ty` that is exactly these `bytes`, or a fault. Of a dictionary's entries
    /// with one key, the last is kept.
    pub fn deserialize(&mut self, ty: &Type, bytes: Value) -> Built {
        let checked = well_formed(ty).and_then(|ty| plain(ty, "what is deserialized"));
        checked.map_err(|why| self.error(why))?;
        if *self.ty(bytes) != Type::vector(BYTE) {
            return Err(self.error(format!("`deserialize` takes vec[u8], not {}", self.ty(bytes))));
        }
        let (start, length) = (self.literal(0i64)?, self.push(Op::Len, &[bytes])?);
        let (value, end) = self.read(ty, bytes, start)?;
        let is_all = self.binary(Eq, end, length)?;
        self.require(Requirement::Deserializes, is_all, value)
    }

    fn write(&mut self, out: Value, value: Value) -> Built {
        match self.ty(value).clone() {
            Type::Scalar(scalar) => {
                let unsigned = unsigned(scalar);
                let op = if scalar.is_float() { Op::Bitcast(unsigned) } else { Op::Cast(unsigned) };
                let bits = self.push(op, &[value])?;
                (0..scalar.bytes() as i64).try_fold(out, |out, byte| {
                    let shift = self.number(&unsigned.into(), 8 * byte)?;
                    let byte = self.binary(Shr, bits, shift)?;
                    let byte = self.cast(byte, Scalar::U8)?;
                    self.push(Op::Merge, &[out, byte])
                })
            }
            Type::I128 => {
                let halves = [self.cast(value, Scalar::U64)?, self.high_half(value)?];
                halves.into_iter().try_fold(out, |out, half| self.write(out, half))
            }
            Type::Struct(fields) => (0..fields.len()).try_fold(out, |out, index| {
                let field = self.field(value, index)?;
                deeper(|| self.write(out, field))
            }),
            Type::Vector(_) => {
                let count = self.push(Op::Len, &[value])?;
                let out = self.write(out, count)?;
                self.for_each(out, &[value], |b, params| b.write(params[0], params[2]))
            }
            Type::Dict(_) => {
                let entries = self.push(Op::ToVec, &[value])?;
                self.write(out, entries)
            }
            Type::Builder(_) => unreachable!("the value is plain"),
        }
    }

    fn read(&mut self, ty: &Type, bytes: Value, mut at: Value) -> Read {
        match ty {
            Type::Scalar(scalar) => {
                let word = self.push(Op::Word, &[bytes, at])?;
                let bits = self.cast(word, unsigned(*scalar))?;
                let value = match scalar {
                    Scalar::Bool => {
                        let one = self.literal(1u8)?;
                        let (valid, value) =
                            (self.binary(Le, bits, one)?, self.binary(Eq, bits, one)?);
                        self.require(Requirement::Deserializes, valid, value)?
                    }
                    _ if scalar.is_float() => self.push(Op::Bitcast(*scalar), &[bits])?,
                    _ => self.cast(bits, *scalar)?,
                };
                let size = self.literal(scalar.bytes() as i64)?;
                Ok((value, self.binary(Add, at, size)?))
            }
            Type::I128 => {
                let (low, at) = self.read(&Type::U64, bytes, at)?;
                let (high, at) = self.read(&Type::I64, bytes, at)?;
                let (low, high) = (self.push(Op::Widen, &[low])?, self.push(Op::Widen, &[high])?);
                let half = self.number(ty, 64)?;
                Ok((self.chain(high, [(Shl, half), (Or, low)])?, at))
            }
            Type::Struct(fields) => {
                let mut values = Vec::new();
                for field in fields.iter() {
                    let (value, next) = deeper(|| self.read(field, bytes, at))?;
                    values.push(value);
                    at = next;
                }
                Ok((self.push(Op::Struct, &values)?, at))
            }
            Type::Vector(element) => self.read_vector(element, bytes, at),
            Type::Dict(entry) => {
                let (entries, at) = self.read_vector(entry, bytes, at)?;
                let table = BuilderType::DictMerger((**entry).clone(), Monoid::Last);
                let table = self.push(Op::New(table), &[])?;
                let table = self
                    .for_each(table, &[entries], |b, row| b.push(Op::Merge, &[row[0], row[2]]))?;
                Ok((self.push(Op::Result, &[table])?, at))
            }
            Type::Builder(_) => unreachable!("the type is plain"),
        }
    }

    fn read_vector(&mut self, element: &Type, bytes: Value, at: Value) -> Read {
        let (count, at) = self.read(&Type::I64, bytes, at)?;
        let (zero, size) = (self.literal(0i64)?, self.literal(least_size(element))?);
        let length = self.push(Op::Len, &[bytes])?;
        let (is_inside, is_count) = (self.binary(Le, at, length)?, self.binary(Ge, count, zero)?);
        let fits = self.chain(
            length,
            [(Sub, at), (Div, size), (Ge, count), (And, is_inside), (And, is_count)],
        )?;
        let count = self.require(Requirement::Deserializes, fits, count)?;
        let rows = self.indices(count)?;
        if !element.any_leaf(&|leaf| matches!(leaf, Type::Vector(_) | Type::Dict(_))) {
            let vector = self.map(&[rows], element.clone(), |b, row| {
                let at = b.chain(row[0], [(Mul, size), (Add, at)])?;
                Ok(b.read(element, bytes, at)?.0)
            })?;
            return Ok((vector, self.chain(count, [(Mul, size), (Add, at)])?));
        }
        let offset = self.carrier(at)?;
        let (offset, vector) =
            self.scan_loop(&[rows], offset, element.clone(), |b, offset, _| {
                let (offset, at) = b.peek(offset)?;
                let (value, next) = b.read(element, bytes, at)?;
                Ok((b.push(Op::Merge, &[offset, next])?, value))
            })?;
        Ok((vector, self.push(Op::Result, &[offset])?))
    }
}

/// The bytes of a value of this type whose vectors and dictionaries are empty.
fn least_size(ty: &Type) -> i64 {
    match ty {
        Type::Scalar(scalar) => scalar.bytes() as i64,
        Type::I128 => 16,
        Type::Struct(fields) => fields.iter().map(least_size).sum(),
        Type::Vector(_) | Type::Dict(_) | Type::Builder(_) => 8,
    }
}

fn unsigned(scalar: Scalar) -> Scalar {
    [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][scalar.bytes().ilog2() as usize]
}
