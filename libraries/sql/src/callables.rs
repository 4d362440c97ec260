//! What a host can give a name to, for queries to call.

use spelter::Fragment;
use spelter_table::{Transducer, UserAggregate, UserFunction, UserMonoid};

/// It hides a built-in function of the same name.
#[derive(Clone)]
pub enum Callable {
    Function(UserFunction),
    Aggregate(UserAggregate),
    /// It is called in `FROM`.
    Transducer(Transducer),
}

macro_rules! callables_from {
    ($($from:ty: |$it:ident| $callable:expr;)*) => {$(
        impl From<$from> for Callable {
            fn from($it: $from) -> Callable {
                $callable
            }
        }
    )*};
}

callables_from! {
    UserFunction: |function| Callable::Function(function);
    &Fragment: |fragment| Callable::Function(UserFunction::kernel(fragment));
    UserAggregate: |aggregate| Callable::Aggregate(aggregate);
    UserMonoid: |monoid| Callable::Aggregate(monoid.into());
    Transducer: |transducer| Callable::Transducer(transducer);
}
