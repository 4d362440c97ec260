//! Merging into a table: the probe, in generated code. `spelter_runtime::table` has the layout.

use spelter_ir::{BuilderType, Scalar, Type};
use spelter_runtime::table::{MAX_PROBES, PARTITIONS, Table, TableType, calls};

use super::mergers::Merger;
use super::sinks::REPLAY_ROWS;
use super::{Lower, Target, Words, frame};
use crate::emit::{Place, Slot, Val};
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
pub(super) fn tag_of(hash: Val) -> Val {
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

    /// In a lane step: each row with its tag, and then the address of the first slot to try. That is
    /// prefetched, if the slots are too large to be near.
    pub(super) fn locate(&self, ty: &BuilderType, table: Val<'e>, item: &[Val<'e>]) -> Words<'e> {
        let mut row = [&[tag_of(item[0])], &item[1..]].concat();
        let field = |offset| table.place().offset(offset).load_uniform(Scalar::I64);
        let choice = first_choice(ty, table, &row).binary(Bin::UnsignedMin, field(Table::COUNT));
        let slot = field(Table::SLOTS) + choice * row_bytes(ty);
        if self.e.isa.is_wide() {
            self.e.when(field(Table::PREFETCHES).first().ne(0), || slot.prefetch_each(1, 0));
        }
        row.push(slot);
        row
    }

    /// Merges `count` rows that were [located](Self::locate) since the table last changed.
    ///
    /// Those that are in their first slot are merged at once. The others wait, and then
    /// probe. All of a key's rows are of one kind, so they keep their order.
    pub(super) fn merge_located(
        &mut self,
        ty: &'a BuilderType,
        table: Val<'e>,
        count: Val<'e>,
        located: impl Fn(Val<'e>) -> Words<'e>,
    ) {
        let (e, waiting) = (self.e, self.e.scratch(4 * REPLAY_ROWS));
        let (waiting_count, row_words) = (e.variable(e.word(0)), 1 + word_count(ty.element()));
        let cursors = table.place().offset(Table::CURSORS).load_word();
        self.target = Target::HotScalar;
        e.either(cursors.ne(0), |is_partitioned| {
            if is_partitioned {
                return e.count(e.word(0), count, 1, |number| {
                    let row = &located(number)[..row_words];
                    self.store_new(ty, table, row, false, |target| {
                        self.take_place(ty, cursors, row[0], target)
                    })
                });
            }
            let mut merge_all = |is_direct: bool| {
                e.count_unrolled(count, |number| {
                    let row = located(number);
                    let (row, slot) = (&row[..row_words], row[row_words].place());
                    let wait_unless = |condition: Val<'e>| {
                        e.rarely(!condition, || {
                            waiting.at(waiting_count.get()).store(Scalar::U32, number.narrow());
                            waiting_count.set(waiting_count.get() + 1);
                            e.break_if(e.truth(true));
                        })
                    };
                    e.repeat(|| {
                        if is_direct {
                            // No other key has this slot, and the one past the range stays empty.
                            wait_unless(slot.load_word().ne(0));
                        } else {
                            wait_unless(slot.load_word().eq(row[0]));
                            wait_unless(self.holds_key(ty, slot, row));
                        }
                        self.merge_into_slot(ty, slot, row);
                        e.break_if(e.truth(true));
                    });
                })
            };
            match ordinal_type(ty) {
                Some(_) => {
                    e.either(table.place().offset(Table::DIRECT).load_word().ne(0), merge_all)
                }
                None => merge_all(false),
            }
        });
        e.count(e.word(0), waiting_count.get(), 1, |turn| {
            let row = located(waiting.at(turn).load(Scalar::U32).widen(false));
            self.probe(ty, table, &row[..row_words]);
        });
    }

    /// Whether a slot has the key of `row`, supposing that it has its tag.
    fn holds_key(&mut self, ty: &'a BuilderType, slot: Place<'e>, row: &[Val<'e>]) -> Val<'e> {
        let BuilderType::Table(_, _, same) = ty else { unreachable!("it is a table") };
        let types = word_types(key_type(ty));
        self.apply(same, &[&frame::load(slot.word(1), &types), &row[1..=types.len()]])[0]
    }

    fn merge_into_slot(&mut self, ty: &'a BuilderType, slot: Place<'e>, row: &[Val<'e>]) {
        let value = 1 + word_count(key_type(ty));
        self.merge_at(&Merger::of(ty), (value..).map(|word| slot.word(word)), &row[value..]);
    }

    fn probe(&mut self, ty: &'a BuilderType, table: Val<'e>, row: &[Val<'e>]) {
        let e = self.e;
        let field = |offset| table.place().offset(offset).load_word();
        let (choice, count) = (first_choice(ty, table, row), field(Table::COUNT));
        let first = field(Table::SLOTS) + choice.binary(Bin::UnsignedMin, count) * row_bytes(ty);
        let next = e.variable(first);
        e.repeat(|| {
            let slot = next.get().place();
            let tag = slot.load_word();
            e.when(tag.eq(row[0]), || {
                e.when(self.holds_key(ty, slot, row), || {
                    self.merge_into_slot(ty, slot, row);
                    e.break_if(e.truth(true));
                });
            });
            e.when(tag.eq(0), || {
                self.store_new(ty, table, row, true, |target| {
                    let cursors = field(Table::CURSORS);
                    e.when(cursors.ne(0), || self.take_place(ty, cursors, row[0], target));
                    let is_near = (slot.address() - first).below(MAX_PROBES as i64 * row_bytes(ty));
                    let free = field(Table::FREE);
                    e.when(is_near & choice.below(count) & free.ne(0), || {
                        table.place().offset(Table::FREE).store(Scalar::I64, free - 1);
                        target.set(slot.address());
                    });
                });
                e.break_if(e.truth(true));
            });
            next.set(slot.address() + row_bytes(ty));
        });
    }

    /// Sets `target` to the next place in the tag's partition, if that has room.
    fn take_place(&self, ty: &BuilderType, cursors: Val<'e>, tag: Val<'e>, target: Slot<'e>) {
        let cursor = (cursors + (tag & (PARTITIONS - 1) as i64) * 16).place();
        let position = cursor.load_word();
        self.e.when(position.ne(cursor.word(1).load_word()), || {
            cursor.store(Scalar::I64, position + row_bytes(ty));
            target.set(position);
        });
    }

    /// Stores a row that no slot has where `find_room` says, or else leaves it to the runtime.
    fn store_new(
        &self,
        ty: &BuilderType,
        table: Val<'e>,
        row: &[Val<'e>],
        is_seldom_full: bool,
        find_room: impl FnOnce(Slot<'e>),
    ) {
        let (e, spare) = (self.e, self.e.scratch(row_bytes(ty) as usize).address());
        let target = e.variable(spare);
        find_room(target);
        frame::store(target.get().place(), row);
        let add =
            || self.call(e.address(calls::add as *const ()), &[table, spare, ordinal(ty, row)]);
        if is_seldom_full {
            e.rarely(target.get().eq(spare), add)
        } else {
            e.when(target.get().eq(spare), add)
        }
    }
}
