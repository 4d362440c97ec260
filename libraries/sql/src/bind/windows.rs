//! Calls with `OVER`: named windows, frames, and the functions that only windows have.

use rustc_hash::FxHashMap;
use spelter_table::functions::{self, call, cast, common_type};
use spelter_table::plan::{Frame, FrameBound, FrameUnit, Operation, Plan, SortKey, WindowFunction};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Error, Result};
use sqlparser::ast::{
    Expr, Ident, NamedWindowExpr, OrderByExpr, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowSpec, WindowType,
};

use super::calls::Call;
use super::expressions::text;
use super::{Binder, Clause, unknown};

pub(super) const NAMES: [&str; 12] = [
    "row_number",
    "rank",
    "dense_rank",
    "rank_dense",
    "percent_rank",
    "cume_dist",
    "ntile",
    "lag",
    "lead",
    "first_value",
    "last_value",
    "nth_value",
];

/// The functions that share one partitioning and order.
pub(super) struct Window {
    partition: Vec<Term>,
    order: Vec<SortKey>,
    functions: Vec<(Column, WindowFunction)>,
    columns: FxHashMap<(WindowFunction, DataType), Term>,
}

impl Window {
    fn add(&mut self, name: &str, function: WindowFunction, ty: DataType) -> Term {
        let column = self.columns.entry((function, ty)).or_insert_with_key(|(function, ty)| {
            let column = Column::new(name, ty.clone());
            self.functions.push((column.clone(), function.clone()));
            column.term()
        });
        column.clone()
    }

    pub fn plan(self, input: Plan) -> Plan {
        let Window { partition, order, functions, .. } = self;
        Plan::new(Operation::Window { partition, order, functions }, [input])
    }
}

/// A window with the named ones that it builds on spelled out.
#[derive(Default)]
struct Written<'a> {
    partition: &'a [Expr],
    order: &'a [OrderByExpr],
    frame: Option<&'a WindowFrame>,
}

impl<'a> Binder<'a> {
    pub(super) fn window(
        &mut self,
        call: &Call<'a>,
        over: &'a WindowType,
        is_aggregate: bool,
    ) -> Result<Term> {
        self.needs_groups("a window function")?;
        if self.level().clause == Clause::Having {
            return Err(in_having());
        }
        let is_users = self.context.callable(&call.name).is_some();
        let name = match call.name.as_str() {
            name if is_users => name,
            "first" if call.modifier().is_none() || call.ignores_nulls => "first_value",
            "last" if call.modifier().is_none() || call.ignores_nulls => "last_value",
            name => name,
        };
        let is_own = NAMES.contains(&name) && !is_users;
        if !is_own && !is_aggregate {
            return Err(match is_users || functions::exists(name) {
                true => Error::query(format!("`{name}` is not an aggregate or a window function")),
                false => self.unknown_function(name),
            });
        }
        let before = self.level().windows_read;
        let written = self.written(over)?;
        let (partition, mut order) =
            (self.exprs(written.partition)?, self.sort_keys(written.order)?);
        let frame = self.frame(written.frame, &mut order)?;
        let (own, aggregate) = match is_own {
            true => (Some(self.own_function(name, call, frame.clone())?), None),
            false => (None, Some(self.bind_aggregate(call)?)),
        };
        let level = self.level();
        if std::mem::replace(&mut level.windows_read, before + 1) != before {
            return Err(Error::query("a window function cannot be within another"));
        }
        let windows = &mut level.windows;
        let known = windows.iter().position(|it| it.partition == partition && it.order == order);
        let index = known.unwrap_or_else(|| {
            windows.push(Window {
                partition,
                order,
                functions: Vec::new(),
                columns: FxHashMap::default(),
            });
            windows.len() - 1
        });
        let window = &mut windows[index];
        match (own, aggregate) {
            (Some((function, ty)), _) => Ok(window.add(name, function, ty)),
            (None, aggregate) => {
                aggregate.expect("it is one or the other").value(&mut |fold, ty| {
                    window.add(name, WindowFunction::Fold(fold, frame.clone()), ty)
                })
            }
        }
    }

    fn written(&mut self, over: &'a WindowType) -> Result<Written<'a>> {
        let mut known = self.level().named_windows;
        let (mut spec, mut name): (Option<&WindowSpec>, Option<&Ident>) = match over {
            WindowType::WindowSpec(spec) => (Some(spec), spec.window_name.as_ref()),
            WindowType::NamedWindow(name) => (None, Some(name)),
        };
        let mut whole = Written::default();
        loop {
            if let Some(WindowSpec { partition_by, order_by, window_frame, .. }) = spec {
                let repeats = !partition_by.is_empty() && !whole.partition.is_empty()
                    || !order_by.is_empty() && !whole.order.is_empty()
                    || window_frame.is_some() && whole.frame.is_some();
                if repeats {
                    return Err(Error::query(
                        "a window cannot repeat a clause of the one that it names",
                    ));
                }
                whole.partition =
                    if partition_by.is_empty() { whole.partition } else { partition_by };
                whole.order = if order_by.is_empty() { whole.order } else { order_by };
                whole.frame = whole.frame.or(window_frame.as_ref());
            }
            let Some(wanted) = name else { return Ok(whole) };
            let Some(index) =
                known.iter().position(|it| it.0.value.eq_ignore_ascii_case(&wanted.value))
            else {
                let names = known.iter().map(|it| &*it.0.value);
                return self.at(wanted, Err(unknown("window", &wanted.value, names)));
            };
            (spec, name) = match &known[index].1 {
                NamedWindowExpr::WindowSpec(spec) => (Some(spec), spec.window_name.as_ref()),
                NamedWindowExpr::NamedWindow(name) => (None, Some(name)),
            };
            // A window builds only on those before it.
            known = &known[..index];
        }
    }

    fn own_function(
        &mut self,
        name: &str,
        written: &Call<'a>,
        frame: Frame,
    ) -> Result<(WindowFunction, DataType)> {
        use WindowFunction as F;
        let ignores_nulls = written.ignores_nulls;
        let takes_value = name.ends_with("value") || matches!(name, "lag" | "lead");
        if let Some(modifier) =
            written.modifier().filter(|it| *it != "IGNORE NULLS" || !takes_value)
        {
            return Err(written.refusal(modifier));
        }
        let args = self.exprs(written.args.iter().copied())?;
        let integer = |index: usize| match args.get(index) {
            Some(arg) => self.at(written.args[index], cast(arg.clone(), &DataType::I64)),
            None => Ok(Term::integer(1)),
        };
        Ok(match (name, &args[..]) {
            ("row_number", []) => (F::RowNumber, DataType::I64),
            ("rank", []) => (F::Rank, DataType::I64),
            ("dense_rank" | "rank_dense", []) => (F::DenseRank, DataType::I64),
            ("percent_rank", []) => (F::PercentRank, DataType::F64),
            ("cume_dist", []) => (F::CumeDist, DataType::F64),
            ("ntile", [_]) => (F::Ntile(integer(0)?), DataType::I64),
            ("lag" | "lead", [value] | [value, _] | [value, _, _]) => {
                let default = args.get(2).cloned().unwrap_or(Term::null(DataType::Null));
                let ty =
                    if *value.ty() == DataType::Null { default.ty() } else { value.ty() }.clone();
                let (value, default) = (cast(value.clone(), &ty)?, cast(default, &ty)?);
                let offset =
                    if name == "lag" { call("-", vec![integer(1)?])? } else { integer(1)? };
                (F::Lead { value, offset, default, ignores_nulls }, ty)
            }
            ("first_value" | "last_value", [value]) | ("nth_value", [value, _]) => {
                let (n, from_last) = (integer(1)?, name == "last_value");
                (
                    F::Nth { value: value.clone(), n, from_last, ignores_nulls, frame },
                    value.ty().clone(),
                )
            }
            _ => {
                let wanted = match name {
                    "lag" | "lead" => "1 to 3 arguments",
                    "nth_value" => "2 arguments",
                    "ntile" | "first_value" | "last_value" => "1 argument",
                    _ => "no arguments",
                };
                return Err(Error::query(format!("`{name}` takes {wanted}, not {}", args.len())));
            }
        })
    }

    /// For a range, the sort key may have to become the type of the bounds.
    fn frame(&mut self, written: Option<&'a WindowFrame>, order: &mut [SortKey]) -> Result<Frame> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        let Some(WindowFrame { units, start_bound, end_bound }) = written else {
            return Ok(Frame {
                unit: FrameUnit::Range,
                start: FrameBound::Unbounded,
                end: FrameBound::Current,
            });
        };
        let end_bound = end_bound.as_ref().unwrap_or(&CurrentRow);
        if let (Following(None), _)
        | (_, Preceding(None))
        | (CurrentRow, Preceding(_))
        | (Following(_), Preceding(_) | CurrentRow) = (start_bound, end_bound)
        {
            return Err(Error::query("the frame ends before it starts"));
        }
        let unit = match units {
            WindowFrameUnits::Rows => FrameUnit::Rows,
            WindowFrameUnits::Groups => FrameUnit::Groups,
            WindowFrameUnits::Range => FrameUnit::Range,
        };
        let mut bounds = [FrameBound::Current, FrameBound::Current];
        for (bound, written) in bounds.iter_mut().zip([start_bound, end_bound]) {
            *bound = match written {
                CurrentRow => FrameBound::Current,
                Preceding(None) | Following(None) => FrameBound::Unbounded,
                Preceding(Some(offset)) | Following(Some(offset)) => {
                    let term = self.expr(offset)?;
                    let term = offset_bound(term, unit, matches!(written, Preceding(_)), order);
                    FrameBound::At(self.placed(self.at(&**offset, term)?, offset))
                }
            };
        }
        if let (FrameUnit::Range, [key]) = (unit, order) {
            let at = bounds
                .iter_mut()
                .filter_map(|it| if let FrameBound::At(term) = it { Some(term) } else { None });
            let mut terms: Vec<&mut Term> = at.chain([&mut key.term]).collect();
            // Integers of any width are on one scale.
            if !terms.iter().all(|term| matches!(term.ty(), DataType::Integer(_))) {
                let ty = common_type(&terms.iter().map(|term| &**term).collect::<Vec<_>>())?;
                for term in &mut terms {
                    **term = cast(term.clone(), &ty)?;
                }
            }
        }
        let [start, end] = bounds;
        Ok(Frame { unit, start, end })
    }
}

pub(super) fn in_having() -> Error {
    Error::query("a window function cannot be used in HAVING; filter on it with QUALIFY")
}

fn offset_bound(offset: Term, unit: FrameUnit, precedes: bool, order: &[SortKey]) -> Result<Term> {
    let is_counted = unit != FrameUnit::Range || matches!(offset.ty(), DataType::Integer(_));
    let offset = if is_counted { cast(offset, &DataType::I64)? } else { offset };
    let message = "the offset of a frame cannot be negative or null";
    let is_valid = call(
        ">=",
        vec![offset.clone(), text(if *offset.ty() == DataType::Interval { "0 days" } else { "0" })],
    )?;
    let offset = match is_valid.as_literal() {
        Some(spelter_table::Value::Bool(true)) => offset,
        Some(_) => return Err(Error::query(message)),
        None => {
            let fault = call("error", vec![text(message)])?;
            is_valid.choose(offset.clone(), fault.convert(offset.ty().clone()))
        }
    };
    match order {
        _ if unit != FrameUnit::Range => {
            if precedes {
                call("-", vec![offset])
            } else {
                Ok(offset)
            }
        }
        [key] => {
            call(if precedes != key.descending { "-" } else { "+" }, vec![key.term.clone(), offset])
        }
        _ => Err(Error::query("RANGE with an offset needs exactly one key in ORDER BY")),
    }
}
