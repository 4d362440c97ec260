//! Merging into a table: the probe, in generated code. `spelter_runtime::table` has the layout.

use spelter_ir::{BuilderType, Scalar, Type};
use spelter_runtime::table::{MAX_PROBES, PARTITIONS, Table, TableType, calls};

use super::mergers::Merger;
use super::{Lower, Target, Words, frame};
use crate::emit::Val;
use crate::layout::{column_widths, word_count, word_types};
use crate::lir::{Bin, Shift};
use crate::{Isa, operators};

fn key_type(table: &BuilderType) -> &Type {
    &table.element().fields()[0]
}

/// The key's type, if it can index slots directly.
fn ordinal_type(table: &BuilderType) -> Option<Scalar> {
    key_type(table).as_scalar().filter(|scalar| !scalar.is_float())
}

fn row_bytes(table: &BuilderType) -> i64 {
    8 * (1 + word_count(table.element()) as i64)
}

/// Zero marks an empty slot, so no row has it.
fn tag_of(hash: Val) -> Val {
    hash.eq(0).select(hash.with_bits(1), hash)
}

/// The key of `row`, as an `I64` if it is one integer.
fn ordinal<'e>(ty: &BuilderType, row: &[Val<'e>]) -> Val<'e> {
    ordinal_type(ty).map_or(row[0], |scalar| operators::cast(scalar, Scalar::I64, row[1]))
}

/// The number of the first slot to try for `row`, which may be past the last.
fn first_choice<'e>(ty: &BuilderType, table: Val<'e>, row: &[Val<'e>]) -> Val<'e> {
    let field = |offset| table.place().offset(offset).load_uniform(Scalar::I64);
    let spread = match ordinal_type(ty) {
        Some(_) => field(Table::DIRECT).eq(0).select(row[0], ordinal(ty, row) - field(Table::BASE)),
        None => row[0],
    };
    spread.shift_by(Shift::Right, field(Table::SHIFT))
}

impl<'e, 'a> Lower<'e, '_, 'a> {
    /// The address of the runtime's description of a table, made when it is first needed.
    pub(super) fn table_type(&mut self, ty: &'a BuilderType) -> Val<'e> {
        if let Some(&address) = self.module.table_types.get(ty) {
            return self.e.word(address);
        }
        let (insert, ()) = self.module.function(Isa::Scalar, 4, |lower| lower.insert_rows(ty));
        let address = self.pin(TableType {
            widths: column_widths(ty.element()),
            has_ordinal: ordinal_type(ty).is_some(),
            insert,
        });
        self.module.table_types.extend(address.known().map(|bits| (ty, bits as i64)));
        address
    }

    pub(super) fn new_table(&mut self, ty: &'a BuilderType) -> Val<'e> {
        let (description, table) = (self.table_type(ty), self.e.scratch(8));
        self.call(self.e.address(calls::create as *const ()), &[description, table.address()]);
        table.load_word()
    }

    pub(super) fn finish_table(&self, entry: &Type, table: Val<'e>) -> Words<'e> {
        let types = vec![Scalar::I64; 1 + word_count(entry)];
        let vector = self.e.scratch(8 * types.len());
        self.call(self.e.address(calls::finish as *const ()), &[table, vector.address()]);
        frame::load(vector, &types)
    }

    /// `insert(context, table, rows, count)`
    fn insert_rows(&mut self, ty: &'a BuilderType) {
        let (e, types) = (self.e, word_types(&ty.item()));
        self.target = Target::HotScalar;
        e.count(e.word(0), e.param(3), 1, |number| {
            let row = frame::load((e.param(2) + number * row_bytes(ty)).place(), &types);
            e.when(row[0].ne(0), || self.probe(ty, e.param(1), &row));
        });
    }

    /// Merges `{hash, {key, value}}`.
    pub(super) fn merge_into_table(
        &mut self,
        ty: &'a BuilderType,
        table: Val<'e>,
        item: &[Val<'e>],
    ) {
        self.probe(ty, table, &[&[tag_of(item[0])], &item[1..]].concat());
    }

    /// In a lane step: asks for each row's first slot, if the slots are too large to be near.
    pub(super) fn prefetch_slots(&self, ty: &BuilderType, table: Val<'e>, item: &[Val<'e>]) {
        if self.e.isa.is_wide() {
            self.e.when(table.place().offset(Table::PREFETCHES).load_word().ne(0), || {
                let slots = table.place().offset(Table::SLOTS).load_uniform(Scalar::I64);
                (slots + first_choice(ty, table, item) * row_bytes(ty)).prefetch_each();
            });
        }
    }

    fn probe(&mut self, ty: &'a BuilderType, table: Val<'e>, row: &[Val<'e>]) {
        let BuilderType::Table(_, _, same) = ty else { unreachable!("it is a table") };
        let (e, key_types) = (self.e, word_types(key_type(ty)));
        let (key, value) = row[1..].split_at(key_types.len());
        let field = |offset| table.place().offset(offset).load_word();
        let (choice, count) = (first_choice(ty, table, row), field(Table::COUNT));
        let first = field(Table::SLOTS) + choice.binary(Bin::UnsignedMin, count) * row_bytes(ty);
        let next = e.variable(first);
        e.repeat(|| {
            let slot = next.get().place();
            let tag = slot.load_word();
            e.when(tag.eq(row[0]), || {
                let is_same = self.apply(same, &[&frame::load(slot.word(1), &key_types), key])[0];
                e.when(is_same, || {
                    self.merge_at(
                        &Merger::of(ty),
                        (1 + key.len()..).map(|word| slot.word(word)),
                        value,
                    );
                    e.break_if(e.truth(true));
                });
            });
            e.when(tag.eq(0), || {
                let is_near = (slot.address() - first).below(MAX_PROBES as i64 * row_bytes(ty));
                self.add_row(ty, table, row, slot.address(), choice.below(count) & is_near);
                e.break_if(e.truth(true));
            });
            next.set(slot.address() + row_bytes(ty));
        });
    }

    /// Stores a row that the slots do not have: in `empty` if that `is_usable`, or in its partition.
    fn add_row(
        &self,
        ty: &BuilderType,
        table: Val<'e>,
        row: &[Val<'e>],
        empty: Val<'e>,
        is_usable: Val<'e>,
    ) {
        let (e, spare) = (self.e, self.e.scratch(row_bytes(ty) as usize).address());
        let (cursors, free) =
            (table.place().offset(Table::CURSORS).load_word(), table.place().offset(Table::FREE));
        let target = e.variable(spare);
        e.either(cursors.ne(0), |is_partitioned| {
            if is_partitioned {
                let cursor = (cursors + (row[0] & (PARTITIONS - 1) as i64) * 16).place();
                let position = cursor.load_word();
                e.when(position.ne(cursor.word(1).load_word()), || {
                    cursor.store(Scalar::I64, position + row_bytes(ty));
                    target.set(position);
                });
            } else {
                let room = free.load_word();
                e.when(is_usable & room.ne(0), || {
                    free.store(Scalar::I64, room - 1);
                    target.set(empty);
                });
            }
        });
        let target = target.get();
        frame::store(target.place(), row);
        e.rarely(target.eq(spare), || {
            self.call(e.address(calls::add as *const ()), &[table, spare, ordinal(ty, row)])
        });
    }
}
