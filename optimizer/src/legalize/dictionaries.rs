//! Dictionaries as vectors. A `dict[K, V]` becomes `{entries, index}`, whose index is dead code unless
//! something looks a key up, and a lookup becomes a loop, which lanes can run.
//!
//! A `dictmerger` becomes a table. A `groupmerger` collects its items, counts each key's in a table,
//! and orders the values by their key's position, so that every group is a slice of one vector.

use rustc_hash::FxHashMap;
use spelter_ir::{BinaryOp, BuilderType, Closed, Function, MergeOp, Monoid, Op, Type, Value};

use super::keys::{hash, same, sameness};
use crate::Built;
use crate::facts::Liveness;
use crate::rewriter::{Rewrite, Rewriter};

pub(super) fn legalize_dictionaries(f: &Function) -> Built<Option<Function>> {
    let mut applies = f.signature().any(|(_, ty)| needs_work(ty));
    f.walk(f.body(), &mut |value| {
        applies |= matches!(f.op(value), Op::New(_) | Op::Vector(_) | Op::Undefined(_))
            && needs_work(f.ty(value));
    });
    if applies {
        Rewriter::run(f, &Liveness::of_all(f), &mut Dictionaries::default())
    } else {
        Ok(None)
    }
}

fn needs_work(ty: &Type) -> bool {
    ty.any_part(&|part| {
        matches!(part, Type::Dict(_))
            || matches!(
                part.as_builder(),
                Some(BuilderType::DictMerger(..) | BuilderType::GroupMerger(_))
            )
    })
}

/// A type that holds no builder, with each dictionary's entries, and its index if `indexed`.
fn plain(ty: &Type, indexed: bool) -> Type {
    match ty {
        Type::Dict(entry) if indexed => {
            Type::structure([Type::vector(plain(entry, true)), Type::vector(Type::I64)])
        }
        Type::Dict(element) | Type::Vector(element) => Type::vector(plain(element, indexed)),
        Type::Struct(fields) => Type::structure(fields.iter().map(|field| plain(field, indexed))),
        Type::Scalar(_) | Type::I128 | Type::Builder(_) => ty.clone(),
    }
}

#[derive(Default)]
struct Dictionaries {
    /// One function for each type of key, so that builders of one type stay of one type.
    samenesses: FxHashMap<Type, Closed>,
}

impl Rewrite for Dictionaries {
    fn param_type(&self, ty: &Type) -> Type {
        plain(ty, false)
    }

    fn import(&mut self, r: &mut Rewriter, param: Value, ty: &Type) -> Built {
        self.convert(r, param, ty, true)
    }

    fn export(&mut self, r: &mut Rewriter, result: Value, ty: &Type) -> Built {
        self.convert(r, result, ty, false)
    }

    fn node(&mut self, r: &mut Rewriter, value: Value) -> Built {
        let (f, args) = (r.old, r.get_all(r.old.args(value)));
        let builder = f.args(value).first().and_then(|&first| f.ty(first).as_builder());
        match (f.op(value), builder) {
            (Op::Undefined(ty), _) => r.emit(Op::Undefined(plain(ty, true)), &[]),
            (Op::Vector(element), _) => r.emit(Op::Vector(plain(element, true)), &args),
            (Op::New(builder), _) => {
                let element = plain(builder.element(), true);
                let builder = match builder {
                    BuilderType::Appender(_) | BuilderType::GroupMerger(_) => {
                        BuilderType::Appender(element)
                    }
                    BuilderType::Merger(_, monoid) => BuilderType::Merger(element, monoid.clone()),
                    BuilderType::DictMerger(_, monoid) => self.table(element, monoid.clone())?,
                    BuilderType::VecMerger(..) | BuilderType::Table(..) => builder.clone(),
                };
                r.emit(Op::New(builder), &args)
            }
            (Op::Merge, Some(BuilderType::DictMerger(..))) => {
                merge(r, args[0], args[1], args.get(2).copied())
            }
            (Op::Result, Some(BuilderType::DictMerger(..))) => {
                let entries = r.emit(Op::Result, &args)?;
                indexed(r, entries)
            }
            (Op::Result, Some(BuilderType::GroupMerger(_))) => {
                let items = r.emit(Op::Result, &args)?;
                self.group(r, items)
            }
            (Op::ToVec, _) => r.field(args[0], 0),
            (Op::Find, _) => find(r, args[0], args[1]),
            _ => r.copy(self, value),
        }
    }
}

impl Dictionaries {
    fn table(&mut self, entry: Type, monoid: Monoid) -> Built<BuilderType> {
        let key = &entry.fields()[0];
        if !self.samenesses.contains_key(key) {
            self.samenesses.insert(key.clone(), sameness(key)?);
        }
        let same = self.samenesses[key].clone();
        Ok(BuilderType::Table(entry, monoid, same))
    }

    /// The dictionary of `entry(item)` for each of `items`.
    fn collect(
        &mut self,
        r: &mut Rewriter,
        items: Value,
        table: (Type, Monoid),
        entry: impl FnOnce(&mut Rewriter, Value) -> Built,
    ) -> Built {
        let empty = r.emit(Op::New(self.table(table.0, table.1)?), &[])?;
        let filled = r.for_each(empty, &[items], |r, params| {
            let entry = entry(r, params[2])?;
            merge(r, params[0], entry, None)
        })?;
        let entries = r.emit(Op::Result, &[filled])?;
        indexed(r, entries)
    }

    /// Gives each dictionary within a host's value of type `ty` an index, or takes that away.
    fn convert(&mut self, r: &mut Rewriter, value: Value, ty: &Type, inwards: bool) -> Built {
        match ty {
            _ if !needs_work(ty) => Ok(value),
            Type::Vector(element) => r.map(&[value], plain(element, inwards), |r, row| {
                self.convert(r, row[0], element, inwards)
            }),
            // Of a host's entries with one key, the last counts.
            Type::Dict(entry) if inwards => {
                let entries = self.convert(r, value, &Type::Vector(entry.clone()), true)?;
                self.collect(r, entries, (plain(entry, true), Monoid::Last), |_, entry| Ok(entry))
            }
            Type::Dict(entry) => {
                let entries = r.field(value, 0)?;
                self.convert(r, entries, &Type::Vector(entry.clone()), false)
            }
            _ => {
                let convert = |(index, ty)| {
                    r.field(value, index).and_then(|field| self.convert(r, field, ty, inwards))
                };
                let fields = (0..).zip(ty.fields()).map(convert).collect::<Built<Vec<_>>>()?;
                r.emit(Op::Struct, &fields)
            }
        }
    }

    fn group(&mut self, r: &mut Rewriter, items: Value) -> Built {
        let (key, value) = entry_types(r, items);
        let counting = (Type::structure([key.clone(), Type::I64]), MergeOp::Add.into());
        let counts = self.collect(r, items, counting, |r, item| {
            let fields = [r.field(item, 0)?, r.literal(1i64)?];
            r.emit(Op::Struct, &fields)
        })?;
        let groups = r.map(&[items], Type::I64, |r, item| {
            r.field(item[0], 0).and_then(|key| position(r, counts, key))
        })?;
        let order = r.emit(Op::Order { descending: false }, &[groups])?;
        let values = r.map(&[order], value.clone(), |r, at| {
            r.emit(Op::Lookup, &[items, at[0]]).and_then(|item| r.field(item, 1))
        })?;
        let builders = [
            BuilderType::Merger(Type::I64, MergeOp::Add.into()),
            BuilderType::Appender(Type::structure([key, Type::vector(value)])),
        ];
        let builders = builders
            .into_iter()
            .map(|builder| r.emit(Op::New(builder), &[]))
            .collect::<Built<Vec<_>>>()?;
        let (builders, entries) = (r.emit(Op::Struct, &builders)?, r.field(counts, 0)?);
        let filled = r.for_each(builders, &[entries], |r, params| {
            let [before, appender] = [r.field(params[0], 0)?, r.field(params[0], 1)?];
            let (peeked, key, count) =
                (r.emit(Op::Peek, &[before])?, r.field(params[2], 0)?, r.field(params[2], 1)?);
            let (before, start) = (r.field(peeked, 0)?, r.field(peeked, 1)?);
            let group = r.emit(Op::Slice, &[values, start, count])?;
            let entry = r.emit(Op::Struct, &[key, group])?;
            let next =
                [r.emit(Op::Merge, &[before, count])?, r.emit(Op::Merge, &[appender, entry])?];
            r.emit(Op::Struct, &next)
        })?;
        let appender = r.field(filled, 1)?;
        // The keys are in the places that they had among the counts, so that index serves.
        let parts = [r.emit(Op::Result, &[appender])?, r.field(counts, 1)?];
        r.emit(Op::Struct, &parts)
    }
}

fn entry_types(r: &Rewriter, entries: Value) -> (Type, Type) {
    let fields = r.ty(entries).element().expect("it is a vector").fields();
    (fields[0].clone(), fields[1].clone())
}

fn merge(r: &mut Rewriter, table: Value, entry: Value, guard: Option<Value>) -> Built {
    let key = r.field(entry, 0)?;
    let hash = match guard {
        Some(guard) => r.only_if(guard, |r| Ok(vec![hash(r, key)?]), |_| None)?[0],
        None => hash(r, key)?,
    };
    let item = r.emit(Op::Struct, &[hash, entry])?;
    r.emit(Op::Merge, &[table, item].into_iter().chain(guard).collect::<Vec<_>>())
}

fn indexed(r: &mut Rewriter, entries: Value) -> Built {
    let hashes =
        r.map(&[entries], Type::U64, |r, entry| r.field(entry[0], 0).and_then(|key| hash(r, key)))?;
    let index = r.emit(Op::Index, &[hashes])?;
    r.emit(Op::Struct, &[entries, index])
}

/// Where `key` is among the entries, or -1.
fn position(r: &mut Rewriter, dict: Value, key: Value) -> Built {
    let (entries, index) = (r.field(dict, 0)?, r.field(dict, 1)?);
    let (zero, one, slots) = (r.literal(0i64)?, r.literal(1i64)?, r.emit(Op::Len, &[index])?);
    let (last, hash) = (r.binary(BinaryOp::Sub, slots, one)?, hash(r, key)?);
    let first = r.emit(Op::Cast(spelter_ir::Scalar::I64), &[hash])?;
    let start = r.emit(Op::Struct, &[first, zero])?;
    let end = r.iterate(start, |r, state| {
        let slot = r.field(state, 0).and_then(|slot| r.and(slot, last))?;
        let at = r.emit(Op::Lookup, &[index, slot])?;
        let is_taken = r.binary(BinaryOp::Ge, at, zero)?;
        let go_on = r.branch(is_taken, None, |r, is_taken| {
            if !is_taken {
                return r.literal(false);
            }
            let other = r.emit(Op::Lookup, &[entries, at]).and_then(|entry| r.field(entry, 0))?;
            same(r, other, key)
                .and_then(|is_same| r.emit(Op::Unary(spelter_ir::UnaryOp::Not), &[is_same]))
        })?;
        let next = [r.binary(BinaryOp::Add, slot, one)?, at];
        let step = [r.emit(Op::Struct, &next)?, go_on];
        r.emit(Op::Struct, &step)
    })?;
    r.field(end, 1)
}

fn find(r: &mut Rewriter, dict: Value, key: Value) -> Built {
    let (at, zero, entries) = (position(r, dict, key)?, r.literal(0i64)?, r.field(dict, 0)?);
    let found = r.binary(BinaryOp::Ge, at, zero)?;
    let value = |r: &mut Rewriter| {
        Ok(vec![r.emit(Op::Lookup, &[entries, at]).and_then(|entry| r.field(entry, 1))?])
    };
    let value = r.only_if(found, value, |_| None)?[0];
    r.emit(Op::Struct, &[found, value])
}
