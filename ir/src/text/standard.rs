//! What a name means when it is called and the program has not defined it.
//!
//! Built-in macros write their steps directly, at the place of the call, so there is no prelude to
//! parse or to blame.

use super::draft::{Action, Drafting, Local, Place};
use super::expand::{Expander, Locals};
use super::macros::Operand;
use super::pattern::{Combine, Head, Pattern};
use super::{Parsed, routines, words, wrong_count};
use crate::{BinaryOp, MergeOp, Op};

/// Whether `name` is one of Weld's own macros, which a program cannot redefine.
pub fn is_weld_macro(name: &str) -> bool {
    name != "scan" && !macro_arities(name).is_empty()
}

fn macro_arities(name: &str) -> &'static [usize] {
    match name {
        "flatten" | "sum" => &[1],
        "compare" | "filter" | "map" => &[2],
        "scan" => &[2, 3],
        _ => &[],
    }
}

/// The numbers of arguments that `name` may take; none if nothing has that name.
pub fn arities(name: &str) -> Vec<usize> {
    let of_routines = routines::named(name).map(|routine| routine.params.len());
    let of_node = words::unreserved_node(name).map(|(_, arity)| arity);
    macro_arities(name).iter().copied().chain(of_routines).chain(of_node).collect()
}

impl Expander<'_> {
    /// A call of `name`, which has some [`arities`].
    pub fn standard_call(&mut self, name: &str, args: &[Operand], place: Place) -> Parsed<Local> {
        if macro_arities(name).contains(&args.len()) {
            return self.builtin_macro(name, args, place);
        }
        let routine = routines::named(name).find(|routine| routine.params.len() == args.len());
        let action = match (routine, words::unreserved_node(name)) {
            (Some(routine), _) => Action::Routine(routine),
            (_, Some((op, arity))) if arity == args.len() => Action::Node(op),
            _ => return Err(place.error(wrong_count(name, &arities(name), args.len()))),
        };
        let values: Locals = args.iter().map(|&arg| self.operand(arg)).collect::<Parsed<_>>()?;
        Ok(self.draft.push(action, &values, place))
    }

    fn call_with(&mut self, function: Operand, args: &[Local], place: Place) -> Parsed<Local> {
        let Operand::Unevaluated(site) = function else {
            return Err(place.error("the last argument must be a function"));
        };
        self.call(site, &args.iter().map(|&arg| Operand::Value(arg)).collect::<Vec<_>>(), place)
    }

    fn builtin_macro(&mut self, name: &str, args: &[Operand], place: Place) -> Parsed<Local> {
        let merge = |this: &mut Self, builder, item| {
            Ok(this.draft.node(Op::Merge, &[builder, item], place))
        };
        match name {
            "scan" => match *args {
                [source, initial, step] => self.scan([source, initial, step], place),
                _ => {
                    let mut values = self.inputs(args[0])?;
                    values.insert(0, self.operand(args[1])?);
                    Ok(self.draft.push(Action::Running, &values, place))
                }
            },
            "compare" => {
                let operands = [self.operand(args[0])?, self.operand(args[1])?];
                self.sign(&[(BinaryOp::Gt, 1), (BinaryOp::Lt, -1)], operands, place)
            }
            "sum" => {
                self.collect(args[0], Head::Merger(Combine::Basic(MergeOp::Add)), place, merge)
            }
            "map" => self.collect(args[0], Head::Appender, place, |this, builder, element| {
                let item = this.call_with(args[1], &[element], place)?;
                merge(this, builder, item)
            }),
            "filter" => self.collect(args[0], Head::Appender, place, |this, builder, element| {
                let keep = this.call_with(args[1], &[element], place)?;
                this.draft.expect_bool(keep, "the result of the function of `filter`", place);
                this.branch(keep, None, place, |this, kept| {
                    if kept { merge(this, builder, element) } else { Ok(builder) }
                })
            }),
            "flatten" => self.collect(args[0], Head::Appender, place, |this, builder, row| {
                let what = "each element of the argument of `flatten`";
                this.draft.push(
                    Action::Expect(Pattern::of_hole(Head::Vector), what),
                    &[row],
                    place,
                );
                this.for_each(builder, &[row], place, |this, [inner, _, item]| {
                    merge(this, inner, item)
                })
            }),
            _ => unreachable!("`{name}` has an arity, so it is listed above"),
        }
    }

    /// `result(for(source, head[?], |builder, _, element| body))`
    fn collect(
        &mut self,
        source: Operand,
        head: Head,
        place: Place,
        body: impl FnOnce(&mut Self, Local, Local) -> Parsed<Local>,
    ) -> Parsed<Local> {
        let inputs = self.inputs(source)?;
        let empty = self.draft.push(Action::New(Pattern::of_hole(head)), &[], place);
        let full = self.for_each(empty, &inputs, place, |this, [builder, _, element]| {
            body(this, builder, element)
        })?;
        Ok(self.draft.node(Op::Result, &[full], place))
    }

    /// The number beside the first comparison that holds, or else 0.
    fn sign(&mut self, cases: &[(BinaryOp, i32)], pair: [Local; 2], place: Place) -> Parsed<Local> {
        let number =
            |this: &mut Self, n: i32| Ok(this.draft.node(Op::Literal(n.into()), &[], place));
        let [(op, sign), others @ ..] = cases else { return number(self, 0) };
        let holds = self.draft.node(Op::Binary(*op), &pair, place);
        self.branch(holds, None, place, |this, holds| {
            if holds { number(this, *sign) } else { this.sign(others, pair, place) }
        })
    }

    /// What [`Builder::scan`](crate::Builder::scan) writes, around the steps of the function.
    fn scan(&mut self, [source, initial, step]: [Operand; 3], place: Place) -> Parsed<Local> {
        let (inputs, initial) = (self.inputs(source)?, self.operand(initial)?);
        let carrier = self.draft.push(Action::Carrier, &[initial], place);
        let outputs = self.draft.push(Action::New(Pattern::of_hole(Head::Appender)), &[], place);
        let both = self.draft.node(Op::Struct, &[carrier, outputs], place);
        let both = self.for_each(both, &inputs, place, |this, [both, _, element]| {
            let [carrier, outputs] = this.draft.halves(both, place);
            let peeked = this.draft.node(Op::Peek, &[carrier], place);
            let [carrier, state] = this.draft.halves(peeked, place);
            let stepped = this.call_with(step, &[state, element], place)?;
            let next = this.draft.push(Action::ScanStep, &[state, stepped], place);
            let merged = [[carrier, next], [outputs, next.after()]]
                .map(|args| this.draft.node(Op::Merge, &args, place));
            Ok(this.draft.node(Op::Struct, &merged, place))
        })?;
        let outputs = self.draft.node(Op::Field(1), &[both], place);
        Ok(self.draft.node(Op::Result, &[outputs], place))
    }
}
