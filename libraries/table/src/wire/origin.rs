//! A native or an ordered fold is a closure, so what is sent is the call that made it. The receiver
//! makes that call on stand-ins for its arguments, and picks the closure out of the result by name.

use std::cell::RefCell;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::algebra::Algebra;
use crate::functions::{self, Modifiers};
use crate::native::Native;
use crate::plan::{Monoid, Ordered};
use crate::term::{Column, Op, Term};
use crate::{DataType, Result, Value};

#[derive(Serialize, Deserialize)]
pub(crate) enum Maker {
    Function(String),
    Aggregate(String),
    Cast { to: DataType, is_lenient: bool },
    Algebra { op: Algebra, name: String, ty: DataType },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Origin {
    maker: Maker,
    /// Each type, with the value of a literal and whether that keeps its type.
    args: Vec<(DataType, Option<(Value, bool)>)>,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Origin>>> = const { RefCell::new(None) };
}

/// The closures that this thread makes while it lives are of one origin.
pub(crate) struct Making(Option<Arc<Origin>>);

impl Drop for Making {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

impl Maker {
    pub fn making(self, args: &[Term]) -> Making {
        let outline = |arg: &Term| {
            (arg.ty().clone(), arg.as_literal().map(|value| (value.clone(), arg.is_typed())))
        };
        let origin = Origin { maker: self, args: args.iter().map(outline).collect() };
        Making(CURRENT.replace(Some(Arc::new(origin))))
    }
}

impl Origin {
    pub fn current() -> Option<Arc<Origin>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// The natives and the ordered folds that its call makes.
    fn made(&self) -> Result<(Vec<Native>, Vec<Ordered>)> {
        let stand_in = |(ty, literal): &(DataType, Option<(Value, bool)>)| match literal {
            Some((value, true)) => Term::literal(value.clone(), ty.clone()).typed(),
            Some((value, false)) => Term::literal(value.clone(), ty.clone()),
            None => Column::new("", ty.clone()).term(),
        };
        let mut args: Vec<Term> = self.args.iter().map(stand_in).collect();
        let (mut terms, mut natives, mut ordered) = (Vec::new(), Vec::new(), Vec::new());
        let result = match &self.maker {
            Maker::Function(name) => functions::call(name, args)?,
            Maker::Aggregate(name) => {
                functions::aggregate(name, args, Modifiers::default(), &mut |fold, ty| {
                    terms.extend(fold.args.into_iter().chain(fold.filter));
                    if let Monoid::Ordered(own, _) = fold.monoid {
                        ordered.push(own);
                    }
                    Column::new("", ty).term()
                })?
            }
            Maker::Cast { to, is_lenient } => {
                let cast = if *is_lenient { functions::try_cast } else { functions::cast };
                cast(args.remove(0), to)?
            }
            Maker::Algebra { op, name, ty } => op.typed(name, args, ty.clone()),
        };
        for term in terms.iter().chain([&result]) {
            term.visit(&mut |part| {
                if let Op::Native(native) = part.op() {
                    natives.push(native.clone());
                }
                true
            });
        }
        Ok((natives, ordered))
    }

    fn native(&self, name: &str) -> Option<Native> {
        self.made().ok()?.0.into_iter().find(|it| it.name() == name)
    }

    fn ordered(&self, name: &str) -> Option<Ordered> {
        self.made().ok()?.1.into_iter().find(|it| &*it.name == name)
    }
}

macro_rules! sent_by_origin {
    ($($own:ty: $find:ident),*) => {$(
        impl Serialize for $own {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                match self.origin.as_deref().filter(|it| it.$find(&self.name).is_some()) {
                    Some(origin) => (&*self.name, origin).serialize(out),
                    None => Err(ser::Error::custom(format!("`{}` cannot be sent", self.name))),
                }
            }
        }

        impl<'de> Deserialize<'de> for $own {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<$own, D::Error> {
                let (name, origin) = <(String, Origin)>::deserialize(input)?;
                let unknown = || de::Error::custom(format!("there is no function `{name}`"));
                origin.$find(&name).ok_or_else(unknown)
            }
        }
    )*};
}

sent_by_origin!(Native: native, Ordered: ordered);
