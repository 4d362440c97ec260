//! The types of elements.

use std::fmt;

use spelter::Scalar;

macro_rules! dtypes {
    ($($variant:ident $name:literal),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType {
            $($variant,)*
            /// No machine type of ours: primitives see its bits as a `u16`.
            F16,
        }

        impl DType {
            pub const ALL: &[DType] = &[$(DType::$variant,)* DType::F16];

            /// NumPy's name for it.
            pub fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* DType::F16 => "float16" }
            }

            /// What an element is in memory and in the IR.
            pub fn scalar(self) -> Scalar {
                match self { $(DType::$variant => Scalar::$variant,)* DType::F16 => Scalar::U16 }
            }
        }

        impl From<Scalar> for DType {
            fn from(scalar: Scalar) -> DType {
                match scalar { $(Scalar::$variant => DType::$variant),* }
            }
        }
    };
}

dtypes!(Bool "bool", I8 "int8", I16 "int16", I32 "int32", I64 "int64", U8 "uint8", U16 "uint16",
    U32 "uint32", U64 "uint64", F32 "float32", F64 "float64");

impl DType {
    pub fn bytes(self) -> usize {
        self.scalar().bytes()
    }

    pub fn is_float(self) -> bool {
        matches!(self, DType::F16 | DType::F32 | DType::F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != DType::Bool
    }

    /// Whether it is a signed integer type.
    pub fn is_signed(self) -> bool {
        self.scalar().is_signed()
    }
}

impl fmt::Display for DType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}
