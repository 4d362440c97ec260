//! Stores that write the running rows' elements and no other byte.

use spelter_ir::Scalar;
use spelter_runtime::MAX_LANES;

use super::memory::to_memory;
use super::{Form, Place, Val};
use crate::lir::{Kind, Op, Ty};

impl<'e> Place<'e> {
    /// How many bytes its first element lies past the start of an aligned register.
    pub fn misalignment(self, element: Scalar) -> Val<'e> {
        let address = self.address() + self.index * element.bytes() as i64;
        address & (self.base.e.register_bytes() - 1) as i64
    }

    /// Stores one element of a value that is the same for every row.
    pub fn store_first(self, element: Scalar, value: Val<'e>) {
        let args = [self.base, self.index, to_memory(value)].map(Val::reg);
        value.e.lir.borrow_mut().pinned(Op::StoreFirst(self.access(element, 0)), Ty::WORD, &args);
    }

    /// Stores an element for each running row.
    pub fn store_running(self, element: Scalar, value: Val<'e>) {
        let (e, value) = (value.e, value.spread());
        let Some(mask) = e.mask() else { return self.store(element, value) };
        if !self.masks_loads(element) {
            return value.store_one_by_one(element, |row| self.at(self.index + row));
        }
        let masks = mask.mask_for(Kind::of(element)).spread().registers();
        for (part, (value, mask)) in to_memory(value).registers().zip(masks).enumerate() {
            self.store_masked(element, part, value, mask);
        }
    }

    /// Stores some lanes of one register, which is this `part` of a round.
    pub(super) fn store_masked(self, element: Scalar, part: usize, value: Val<'e>, mask: Val<'e>) {
        let (op, args) =
            (Op::StoreMasked(self.access(element, part)), [self.base, self.index, value, mask]);
        value.e.lir.borrow_mut().pinned(op, Ty::WORD, &args.map(Val::reg));
    }
}

impl<'e> Val<'e> {
    /// For each running row in order, stores element `index` of the column that this word points to.
    pub fn store_at(self, element: Scalar, index: Val<'e>, value: Val<'e>) {
        match (index.form, value.form, self.e.mask()) {
            (Form::Ramp(_), ..) => self.at(index.first()).store_running(element, value),
            (Form::Uniform, Form::Uniform, None) => {
                self.at(index.first()).store_first(element, value)
            }
            _ => self.scatter(element, index, value),
        }
    }

    fn scatter(self, element: Scalar, index: Val<'e>, value: Val<'e>) {
        let indices = self.e.spill_area().offset(8 * MAX_LANES);
        indices.store(Scalar::I64, index.spread());
        value.spread().store_one_by_one(element, |row| self.at(indices.at(row).load_word()));
    }

    /// Stores each running row's value at the place for that row's number.
    fn store_one_by_one(self, element: Scalar, place: impl Fn(Val<'e>) -> Place<'e>) {
        let (e, values) = (self.e, self.e.spill_area());
        values.store(element, self);
        // A lane step has only integers in its scalar registers.
        let bits = [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64];
        let bits = bits[element.bytes().ilog2() as usize];
        let copy = |row| place(row).store(bits, values.at(row).load_as(bits, Form::Scalar));
        let Some(mask) = e.mask() else { return e.count_unrolled(e.word(e.rows() as i64), copy) };
        let (left, row) = (e.variable(mask.spread().row_bits()), e.variable(e.word(0)));
        e.repeat(|| {
            e.when((left.get() & 1).ne(0), || copy(row.get()));
            row.set(row.get() + 1);
            left.set(left.get() >> 1);
            e.break_if(left.get().eq(0));
        });
    }
}
