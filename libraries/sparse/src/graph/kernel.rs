//! The user's functions in a vertex program, which take and give a number or several.

use std::fmt;
use std::sync::Arc;

use spelter::{Data, Fragment, IntoLazy, Lazy, Scalar, Type, Value};
use spelter_table::series::Series;

use crate::operator::{cast, parameters_read, with_bound};
use crate::{Error, Result};

type Translate = dyn Fn(&[&[Scalar]]) -> Result<Translation> + Send + Sync;

/// A function of a vertex program, at whatever types it turns out to be given. Cloning is cheap.
#[derive(Clone)]
pub struct Kernel {
    name: Arc<str>,
    translate: Arc<Translate>,
}

/// A kernel at known types.
pub struct Translation {
    /// It takes the numbers of all the arguments in a row, which are cast to its types, and then
    /// `bound`. It gives a scalar or a struct of them.
    pub fragment: Fragment,
    /// Numbers and vectors, whose values compile nothing.
    pub bound: Vec<Data<'static>>,
}

/// A kernel for code to call.
pub(super) struct TypedKernel {
    /// It takes one struct, of the numbers of all the arguments, and gives a struct.
    pub function: Series,
    pub results: Vec<Scalar>,
    /// Whether each of those numbers may be read.
    pub reads: Vec<bool>,
}

/// `{a, b}` from its fields.
pub(super) fn struct_of(fields: impl IntoIterator<Item = String>) -> String {
    format!("{{{}}}", fields.into_iter().collect::<Vec<_>>().join(", "))
}

/// The function that takes these numbers as `x0`, `x1` and so on, and calls `function` on `arguments`.
fn wrapped(name: &str, numbers: &[Scalar], function: &str, arguments: &str) -> Result<Translation> {
    let typed: Vec<_> = numbers.iter().enumerate().map(|(at, ty)| format!("x{at}: {ty}")).collect();
    let whole = format!("|{}| let kernel =\n{function}\n; kernel({arguments})", typed.join(", "));
    Ok(Translation { fragment: Fragment::parse(name, &whole)?, bound: Vec::new() })
}

/// A value of this type, whose scalars are the next `numbers`.
fn assembled(ty: &Type, numbers: &mut impl Iterator<Item = String>) -> String {
    match ty.as_scalar() {
        Some(_) => numbers.next().expect("there are enough"),
        None => struct_of(ty.fields().iter().map(|it| assembled(it, numbers)).collect::<Vec<_>>()),
    }
}

/// The text of each scalar in a value of this type.
fn scalars_in(value: String, ty: &Type) -> Vec<String> {
    let field = |(at, ty)| scalars_in(format!("{value}.${at}"), ty);
    match ty.as_scalar() {
        Some(_) => vec![value],
        None => ty.fields().iter().enumerate().flat_map(field).collect(),
    }
}

fn scalars_of(name: &str, ty: &Type) -> Result<Vec<Scalar>> {
    let scalars: Option<_> = ty.leaves().into_iter().map(Type::as_scalar).collect();
    scalars.ok_or_else(|| {
        Error::query(format!("`{name}` has to take and give numbers or bools, not {ty}"))
    })
}

impl Kernel {
    /// `translate` is given the types of each argument's numbers, whenever a program runs.
    pub fn new(
        name: &str,
        translate: impl Fn(&[&[Scalar]]) -> Result<Translation> + Send + Sync + 'static,
    ) -> Kernel {
        Kernel { name: name.into(), translate: Arc::new(translate) }
    }

    /// A function in the text form, such as `|distance, weight| distance + weight`. Its parameters
    /// need no types. A state of several numbers is a struct.
    pub fn parse(text: &str) -> Kernel {
        let text = text.to_string();
        Kernel::new(&text.clone(), move |arguments| {
            let mut names = (0..).map(|at| format!("x{at}"));
            let argument = |numbers: &&[Scalar]| match numbers.len() {
                1 => names.next().expect("they do not end"),
                count => struct_of(names.by_ref().take(count)),
            };
            let passed: Vec<_> = arguments.iter().map(argument).collect();
            wrapped("kernel", &arguments.concat(), &text, &passed.join(", "))
        })
    }

    /// A closure on a tuple of the arguments, in which a state of several numbers is a tuple too.
    /// It may leave out the last argument. Numbers are cast to its types.
    #[track_caller]
    pub fn from_closure<'a, T: Value, R: IntoLazy<'a>>(
        closure: impl FnOnce(Lazy<'a, T>) -> R,
    ) -> Result<Kernel> {
        let function = Fragment::from_closure("closure", closure)?.function().to_string();
        let own = scalars_of("closure", &T::ty())?;
        let argument = assembled(&T::ty(), &mut (0..).map(|at| format!("x{at}")));
        Ok(Kernel::new("closure", move |arguments| {
            let (given, last) = (arguments.concat(), arguments.last().copied().unwrap_or_default());
            let left_out = if own.len() + last.len() == given.len() { last } else { &[] };
            wrapped("closure", &[&own, left_out].concat(), &function, &argument)
        }))
    }

    pub(super) fn at(&self, arguments: &[&[Scalar]]) -> Result<TypedKernel> {
        let Translation { fragment, bound } = (self.translate)(arguments)?;
        let (name, f, given) = (&self.name, fragment.function(), arguments.concat());
        let wanted = f.signature().len().saturating_sub(bound.len());
        if wanted != given.len() {
            return Err(Error::query(format!(
                "`{name}` takes {wanted} numbers, not {}",
                given.len()
            )));
        }
        let mut passed = Vec::new();
        for (at, (&from, (_, to))) in given.iter().zip(f.signature()).enumerate() {
            passed.push(cast(&format!("numbers.${at}"), from, scalars_of(name, to)?[0]));
        }
        passed.extend((0..bound.len()).map(|at| format!("bound{at}")));
        let (results, reads) = (scalars_of(name, f.result_type())?, parameters_read(f, wanted));
        let flat = struct_of(scalars_in("result_".into(), f.result_type()));
        let text = fragment.text().map_or_else(|| f.to_string(), str::to_string);
        let call = format!("let result_ = own({}); {flat}", passed.join(", "));
        let code = with_bound(code!(call, own = Series::definition(text + "\n")), name, &bound)?;
        Ok(TypedKernel { function: code.function("numbers"), results, reads })
    }
}

impl TypedKernel {
    /// The types of its results, if they are as many as `what` has.
    pub fn giving(&self, count: usize, step: &str, what: &str) -> Result<&[Scalar]> {
        match self.results.len() {
            given if given == count => Ok(&self.results),
            given => {
                Err(Error::query(format!("{step} gives {given} numbers, but {what} has {count}")))
            }
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Kernel `{}`", self.name)
    }
}
