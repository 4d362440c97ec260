//! Runs an operation on a block of rows, whatever the shapes of its values.

use std::borrow::Cow;
use std::sync::Arc;

use spelter::{Isa, Scalar};

use super::factors::{System, least_squares};
use super::{Algebra, Chain, Form, Items, Measure, Operand, View, Workspace, compute};
use crate::native::{Arguments, Cell, Native, Results, Row};
use crate::storage::Job;
use crate::term::Term;
use crate::{Class, DataType, Error, Real, Result, Shape, Tensor};

/// Outside a run nothing can stop an operation, so a larger one is left for the run.
const MOST_CONSTANT_ELEMENTS: usize = 1 << 16;

struct Call {
    op: Algebra,
    name: Arc<str>,
    types: Vec<DataType>,
    ty: DataType,
}

pub(super) fn native(op: Algebra, name: &str, args: &[Term], ty: &DataType) -> Native {
    let types = args.iter().map(|arg| arg.ty().clone()).collect();
    let call = Call { op, name: name.into(), types, ty: ty.clone() };
    Native::of_blocks(op.name(), move |arguments, results| call.run(arguments, results)).being(op)
}

impl Call {
    fn run(&self, arguments: &Arguments, results: &mut Results) -> Result<()> {
        use Algebra::*;
        let space = match arguments.settings {
            Some(settings) => Workspace::new(settings),
            None => Workspace { job: Job::alone(), isa: Isa::best() },
        };
        let is_single = |ty: &DataType| ty.as_tensor().is_none_or(|it| it.element == Scalar::F32);
        match (self.op, &self.types[..], &self.ty) {
            (Build, [DataType::Float(_), ..], DataType::Tensor(tensor)) => {
                pack(*tensor, arguments, results);
                Ok(())
            }
            (Measure(measure), [DataType::Tensor(a), DataType::Tensor(b)], _) => {
                let run = match (a.element, b.element) {
                    (Scalar::F32, Scalar::F32) => Call::measure::<f32, f32>,
                    (Scalar::F64, Scalar::F64) => Call::measure::<f64, f64>,
                    _ => Call::measure::<f32, f64>,
                };
                let mut operands = [(0, *a), (1, *b)];
                let first = arguments.live_rows().next();
                let is_constant = |at| {
                    arguments.live_rows().all(|row| first.is_some_and(|it| it.has_same(row, at)))
                };
                if a.element.bytes() > b.element.bytes() || a.element == b.element && is_constant(0)
                {
                    operands.reverse();
                }
                run(self, measure, operands, arguments, results, space.isa)
            }
            (Product(_) | Solve | LeastSquares | Inverse | Determinant | Reduce(_), ..) => {
                let mut chain = None;
                self.each_row(arguments, results, &space, |args, form, out| {
                    self.on_doubles(args, form, &mut chain, out, &space)
                })
            }
            (_, types, ty) if is_single(ty) && types.iter().all(is_single) => {
                self.moving::<f32>(arguments, results, &space)
            }
            _ => self.moving::<f64>(arguments, results, &space),
        }
    }

    fn moving<T: Real>(
        &self,
        arguments: &Arguments,
        results: &mut Results,
        space: &Workspace,
    ) -> Result<()> {
        self.each_row::<T>(arguments, results, space, |args, form, out| {
            compute(self.op, args, form, out);
            Ok(())
        })
    }

    fn result(&self, forms: &[Form]) -> Result<Form> {
        self.op.result(forms).map_err(|why| Error::fault(why.of(&self.name, &self.op.shown(forms))))
    }

    fn operand<'a, T: Real>(&self, row: Row<'a>, at: usize) -> Result<Operand<'a, T>> {
        Ok(match &self.types[at] {
            DataType::Tensor(tensor) => {
                let (shape, elements) = tensor.split(row.bytes(at))?;
                let is_read = !matches!(self.op, Algebra::Side { .. });
                let items = tensor.read(if is_read { elements } else { &[] });
                Operand { form: Form::Tensor(shape), items: Items::Many(items) }
            }
            ty if ty.class() == Class::Integer => {
                let form = Form::Whole(Some(row.integer(at)));
                Operand { form, items: Items::One(T::default()) }
            }
            _ => Operand { form: Form::Number, items: Items::One(T::narrow(row.float(at))) },
        })
    }

    /// An argument that is the same as in the row before is not read again. If all are, nor is the
    /// result made again.
    fn each_row<T: Real>(
        &self,
        arguments: &Arguments,
        results: &mut Results,
        space: &Workspace,
        mut work: impl FnMut(&[Operand<T>], Form, &mut Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let (mut args, mut forms, mut out) = (Vec::<Operand<T>>::new(), Vec::new(), Vec::new());
        let (mut before, mut form): (Option<Row>, Option<Form>) = (None, None);
        for row in arguments.live_rows() {
            let mut is_repeat = true;
            for at in 0..row.arity() {
                if before.is_none() {
                    args.push(self.operand(row, at)?);
                } else if before.is_some_and(|before| !before.has_same(row, at)) {
                    (args[at], is_repeat) = (self.operand(row, at)?, false);
                }
            }
            if let Some(before) = before.replace(row).filter(|_| is_repeat) {
                results.repeat(before.index(), row.index());
                continue;
            }
            if !args.iter().map(|arg| &arg.form).eq(&forms) {
                forms = args.iter().map(|arg| arg.form).collect();
                form = match self.result(&forms) {
                    Err(_) if matches!(self.op, Algebra::Cast { is_lenient: true, .. }) => None,
                    form => Some(self.whole_form(form?, &forms)),
                };
                self.check_size(form, &forms, arguments)?;
            }
            let Some(form) = form else { continue };
            space.job.check_cancel()?;
            if room_for(form) > MOST_CONSTANT_ELEMENTS {
                space.has_room(2 * room_for(form))?;
            }
            out.clear();
            work(&args, form, &mut out)?;
            let cell = match (form, &self.ty) {
                (Form::Tensor(shape), DataType::Tensor(tensor)) => {
                    space.job.hold((out.len() * tensor.element.bytes()) as u64)?;
                    tensor.write(shape, &out, &mut results.text);
                    Cell::Written
                }
                (Form::Whole(_), _) => Cell::Integer(form.whole().into()),
                _ => out.first().map_or(Cell::Null, |number| self.number(number.wide())),
            };
            results.set(row.index(), cell);
        }
        Ok(())
    }

    /// The type that a cast gives may lack sides that its value has.
    fn whole_form(&self, form: Form, forms: &[Form]) -> Form {
        if matches!(self.op, Algebra::Cast { .. }) { forms[0] } else { form }
    }

    fn check_size(&self, form: Option<Form>, forms: &[Form], arguments: &Arguments) -> Result<()> {
        use Algebra::{Determinant, Inverse, LeastSquares, Product, Solve};
        let given: usize = forms.iter().map(|form| form.count()).sum();
        let is_costly =
            matches!(self.op, Product(_) | Solve | LeastSquares | Inverse | Determinant);
        let made = form.map_or(0, room_for);
        let size = if is_costly { made.max(given) } else { made.saturating_sub(given) };
        if arguments.settings.is_none() && size > MOST_CONSTANT_ELEMENTS {
            let name = &self.name;
            return Err(Error::fault(format!("this `{name}` is too large to be a constant")));
        }
        Ok(())
    }

    #[inline(always)]
    fn number(&self, double: f64) -> Cell<'static> {
        let is_single = matches!(self.ty, DataType::Float(Scalar::F32));
        Cell::Float(if is_single { (double as f32).into() } else { double })
    }

    fn on_doubles(
        &self,
        args: &[Operand<f64>],
        form: Form,
        chain: &mut Option<(Vec<Form>, Chain)>,
        out: &mut Vec<f64>,
        space: &Workspace,
    ) -> Result<()> {
        let (order, forms) = (args[0].form.grid().0, || args.iter().map(|arg| arg.form));
        let mut system = match self.op {
            Algebra::Product(flips) => {
                chain.take_if(|(known, _)| !forms().eq(known.iter().copied()));
                let (_, chain) =
                    chain.get_or_insert_with(|| (forms().collect(), Chain::new(forms(), flips)));
                let views = args.iter().zip(chain.sides.windows(2)).enumerate();
                let views = views.map(|(at, (arg, sides))| match flips >> at & 1 {
                    0 => View::new(arg, sides[0], sides[1]),
                    _ => View::new(arg, sides[1], sides[0]).transposed(),
                });
                let views: smallvec::SmallVec<[View; 4]> = views.collect();
                return chain.multiply(&views, 0..args.len(), out, space);
            }
            Algebra::LeastSquares => {
                return least_squares(&self.name, [&args[0], &args[1]], out, space);
            }
            Algebra::Determinant => {
                out.push(System::new(&args[0], order, 0, space)?.eliminate(space)?.determinant);
                return Ok(());
            }
            Algebra::Solve | Algebra::Inverse => {
                System::new(&args[0], order, form.grid().1, space)?
            }
            op => {
                compute(op, args, form, out);
                return Ok(());
            }
        };
        for (at, row) in system.right_sides().enumerate() {
            match args.get(1) {
                Some(given) => row.copy_from_slice(&given[at * row.len()..][..row.len()]),
                None => row[at] = 1.0,
            }
        }
        if system.eliminate(space)?.is_singular {
            return Err(Error::fault(format!("`{}` is given a singular matrix", self.name)));
        }
        system.substitute(out, space)
    }

    /// Each operand is the place of an argument, and its type.
    fn measure<A: Real, B: Real>(
        &self,
        measure: Measure,
        [(first, a_type), (second, b_type)]: [(usize, Tensor); 2],
        arguments: &Arguments,
        results: &mut Results,
        isa: Isa,
    ) -> Result<()> {
        let most = arguments.live.len();
        let (mut pairs, mut rows) = (Vec::with_capacity(most), Vec::with_capacity(most));
        let mut found = Vec::with_capacity(most);
        for row in arguments.live_rows() {
            let (a, b) = (a_type.read::<A>(row.bytes(first)), b_type.read::<B>(row.bytes(second)));
            if a.len() != b.len() {
                let lengths = if first == 0 { [a.len(), b.len()] } else { [b.len(), a.len()] };
                self.result(&lengths.map(|len| Form::Tensor(Shape::Vector(Some(len as u32)))))?;
            }
            if let (Cow::Borrowed(a), Cow::Borrowed(b)) = (&a, &b) {
                pairs.push((*a, *b));
                rows.push(row.index());
            } else {
                measure.of_each(&[(&a[..], &b[..])], &mut found, isa);
                results.set(row.index(), self.number(found.remove(0)));
            }
        }
        measure.of_each(&pairs, &mut found, isa);
        rows.into_iter().zip(found).for_each(|(row, it)| results.set(row, self.number(it)));
        Ok(())
    }
}

/// Its elements, where a row that has none counts as one, as it does once it is written out.
fn room_for(form: Form) -> usize {
    form.count().max(form.grid().0)
}

/// Makes a vector of each row's numbers.
fn pack(tensor: Tensor, arguments: &Arguments, results: &mut Results) {
    let mut items = Vec::new();
    results.text.reserve(arguments.live.len() * tensor.width().unwrap_or(0));
    for row in arguments.live_rows() {
        items.clear();
        items.extend((0..row.arity()).map(|at| row.float(at)));
        tensor.write(tensor.shape, &items, &mut results.text);
        results.set(row.index(), Cell::Written);
    }
}
