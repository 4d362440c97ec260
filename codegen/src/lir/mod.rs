//! The low-level IR that every back end translates: one instruction per machine register's worth
//! of work, in a flat list with structured control flow.
//!
//! Lanes are 32 or 64 bits wide; narrower integers are extended as they are loaded. A *word* is a
//! scalar `I64`. Values are assigned once, and whatever changes in a loop or branch is a [`Var`].

mod builder;
mod masking;
mod prefetches;
mod prune;

use smallvec::SmallVec;
use spelter_ir::Scalar;

pub(crate) use builder::Builder;
pub(crate) use masking::fuse_selects;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    I32,
    I64,
    F32,
    F64,
    /// One truth value for each 32-bit lane.
    M32,
    M64,
}

impl Kind {
    /// How a number is held in a lane. A bool is held as 0 or 1 only on its way to and from memory.
    pub fn of(scalar: Scalar) -> Kind {
        match scalar {
            Scalar::F32 => Kind::F32,
            Scalar::F64 => Kind::F64,
            Scalar::I64 | Scalar::U64 => Kind::I64,
            _ => Kind::I32,
        }
    }

    pub fn is_long(self) -> bool {
        matches!(self, Kind::I64 | Kind::F64 | Kind::M64)
    }

    pub fn bytes(self) -> usize {
        if self.is_long() { 8 } else { 4 }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Kind::F32 | Kind::F64)
    }

    pub fn is_mask(self) -> bool {
        matches!(self, Kind::M32 | Kind::M64)
    }

    /// The integer, float and mask kinds of the same width.
    pub fn integer(self) -> Kind {
        if self.is_long() { Kind::I64 } else { Kind::I32 }
    }

    pub fn float(self) -> Kind {
        if self.is_long() { Kind::F64 } else { Kind::F32 }
    }

    pub fn mask(self) -> Kind {
        if self.is_long() { Kind::M64 } else { Kind::M32 }
    }

    /// The same sort of lane in the other width.
    pub fn resized(self) -> Kind {
        match self {
            Kind::I32 => Kind::I64,
            Kind::I64 => Kind::I32,
            Kind::F32 => Kind::F64,
            Kind::F64 => Kind::F32,
            Kind::M32 => Kind::M64,
            Kind::M64 => Kind::M32,
        }
    }

    /// The type in memory that holds a whole lane.
    pub fn storage(self) -> Scalar {
        match self {
            Kind::I32 | Kind::M32 => Scalar::I32,
            Kind::I64 | Kind::M64 => Scalar::I64,
            Kind::F32 => Scalar::F32,
            Kind::F64 => Scalar::F64,
        }
    }

    pub fn all_ones(self) -> u64 {
        if self.is_long() { u64::MAX } else { u32::MAX.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ty {
    pub kind: Kind,
    pub vector: bool,
}

impl Ty {
    pub const WORD: Ty = Ty { kind: Kind::I64, vector: false };
}

/// An instruction, and its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Reg(pub u32);

impl Reg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Var(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bin {
    Add,
    Sub,
    Mul,
    /// Of floats, or of scalar signed integers whose quotient exists.
    Div,
    /// Of scalars, by a divisor that is not zero.
    UnsignedDiv,
    And,
    Or,
    Xor,
    /// `!a & b`
    AndNot,
    /// Signed integers, or floats as `a < b ? a : b`.
    Min,
    /// Signed integers, or floats as `a > b ? a : b`.
    Max,
    UnsignedMin,
    UnsignedMax,
    /// The 64-bit product of the low halves of two lanes. Wide x86 only.
    MulHalves,
    /// Each lane by its own count, which is less than its width. At 128 bits the count is one word.
    /// AVX2 cannot shift signed 64-bit lanes.
    ShiftBy(Shift),
    /// The high word of the unsigned product of two words. Cranelift only.
    MulHigh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cmp {
    Eq,
    /// The only one that holds for a NaN.
    Ne,
    Lt,
    Le,
    UnsignedLt,
    UnsignedLe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shift {
    Left,
    Right,
    SignedRight,
}

/// In the order of x86's encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Rounding {
    Even,
    Down,
    Up,
    TowardsZero,
}

/// What only a GPU's thread does; see [`crate::emit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Gpu {
    Thread,
    Threads,
    Group,
    Barrier,
    /// `[value]`: sets this thread's place in one row of the workgroup's shared memory.
    Share(u8),
    /// `[thread]`
    Shared(u8),
    /// A word that is not zero if this thread has failed.
    Failed,
    /// `[first, second]`: the operands of the failure that follows.
    Blame,
    /// Where the `Return`s since the last of these go on.
    Resume,
    /// `[dividend, divisor]`: C's `fmod`, which is exact on every device.
    Remainder,
}

/// In an [`Op::Permute`], bits that do not matter.
pub(crate) const ANY_UNIT: u8 = u8::MAX;

/// Elements at `base + index * element size + offset`. The arguments start `[base, index]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub element: Scalar,
    pub offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Param(u8),
    /// The same bits in every lane. A true mask is all ones.
    Const(u64),
    /// Each lane's number, plus this.
    Iota(u32),
    /// The address of the function's scratch memory.
    Scratch,
    Bin(Bin),
    Shift(Shift, u8),
    Cmp(Cmp),
    Sqrt,
    Round(Rounding),
    /// `[a, b, c]`: `a * b + c` with one rounding.
    Fma {
        negate_product: bool,
        negate_addend: bool,
    },
    /// `[mask, if true, if false]`
    Select,
    Bitcast,
    /// From signed integers of the same width.
    ToFloat,
    /// Truncates to signed integers of the same width. What is out of range or a NaN gives
    /// either the least integer or what saturating gives.
    ToInteger,
    /// Half of a vector's lanes, or a scalar, at twice the width.
    Widen {
        high: bool,
        signed: bool,
    },
    /// `[low, high]`, or a scalar, at half the width.
    Narrow,
    /// `[low, high]`: the low halves of two vectors, end to end.
    Concatenate,
    /// A scalar integer in every lane.
    Splat,
    /// The first 64-bit lane, as a word.
    First,
    /// A mask as a word with one bit per lane.
    Bits,
    CountOnes,
    /// Exchanges the lanes that are this many bytes apart.
    Swap(u8),
    /// `[value, mask]`: moves the chosen lanes to the front. AVX-512 only.
    Compress,
    /// `[value, indices]`: picks bytes at 128 bits, and 32-bit lanes with AVX2.
    Shuffle,
    /// `[a, b]`: for each 32 bits of the result, their number in the two vectors end to end, or
    /// [`ANY_UNIT`]. Lanes move whole.
    Permute([u8; 16]),
    /// `[a, b, c]`: each bit is bit `4a + 2b + c` of this table. AVX-512 only.
    Logic(u8),
    /// `[a, b, mask, otherwise]`: the operation where the mask is true. AVX-512 only.
    Masked(Bin),
    Load(Access),
    /// One element, of 32 or 64 bits, in every lane.
    LoadSplat(Access),
    /// `[base, index, mask]`: other lanes are zero, and their memory is not touched. Wide x86 only,
    /// and with AVX2 not narrower than 32 bits.
    LoadMasked(Access),
    /// `[base, indices, mask]`. Indices are 64-bit, so 32-bit results fill only the low half. On
    /// wide x86 elements are not narrower than 32 bits, and AVX2 wants the mask in their width.
    Gather {
        element: Scalar,
        scale: u8,
    },
    /// `[base, index, value]`. A `streaming` store is aligned and passes by the cache.
    Store {
        access: Access,
        streaming: bool,
    },
    /// `[base, index, value, mask]`, wherever there is a `LoadMasked`.
    StoreMasked(Access),
    /// `[base, index, vector]`: its first lane alone.
    StoreFirst(Access),
    Prefetch(Access),
    /// `[address]`: reads a word that another thread may write.
    Poll,
    /// `[address, words..]`: a C function of words that returns one.
    Call,
    Gpu(Gpu),
    Get(Var),
    Set(Var),
    /// `[a, b]`: scalar integers to compare, or a scalar mask and false.
    If {
        test: Cmp,
        cold: bool,
    },
    Else,
    EndIf,
    Loop,
    /// Leaves the innermost loop if the test holds. In a lane step it is in no branch of that loop.
    BreakIf(Cmp),
    EndLoop,
    /// `[word]`. It ends the function or a branch.
    Return,
}

impl Op {
    /// Whether it must run even if its result is unused. A `Set` must only if the variable is read.
    pub fn has_effect(self) -> bool {
        use Op::*;
        matches!(
            self,
            Store { .. }
                | StoreMasked(_)
                | StoreFirst(_)
                | Prefetch(_)
                | Call
                | Gpu(self::Gpu::Barrier
                    | self::Gpu::Share(_)
                    | self::Gpu::Blame
                    | self::Gpu::Resume)
                | If { .. }
                | Else
                | EndIf
                | Loop
                | BreakIf(_)
                | EndLoop
                | Return
        )
    }

    pub fn has_result(self) -> bool {
        self == Op::Call || !(self.has_effect() || matches!(self, Op::Set(_)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inst {
    pub op: Op,
    pub ty: Ty,
    pub args: SmallVec<[Reg; 4]>,
}

/// A C function of `params` words that returns a word.
#[derive(Debug, Default)]
pub(crate) struct Function {
    pub params: u8,
    pub insts: Vec<Inst>,
    /// The instructions that run, in order.
    pub order: Vec<Reg>,
    pub vars: Vec<Ty>,
    /// The size of the scratch memory, which is aligned to 16 bytes.
    pub scratch_bytes: u32,
}

impl Function {
    pub fn inst(&self, reg: Reg) -> &Inst {
        &self.insts[reg.index()]
    }

    pub fn constant(&self, reg: Reg) -> Option<u64> {
        if let Op::Const(bits) = self.inst(reg).op { Some(bits) } else { None }
    }
}
