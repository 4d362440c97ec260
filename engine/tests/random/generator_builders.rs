//! Random builders, and the linear terms that merge into them.
//!
//! A float is added only if it is a small multiple of a quarter, and multiplied only if it is 1, -1
//! or 2, which never brings a product back from overflow. So every order of merging is exact.

use spelter::ir::MergeOp;
use spelter::{Literal, Scalar, Type};

use super::generator::{Generator, SHORT, Term};
use super::generator_data::spelled;
use super::generator_monoids::Combine;
use super::generator_scalars::{braces, number};

enum Sink {
    Appender(Type),
    Merger(Type, Combine),
    /// With the vector that it is as long as.
    VecMerger(Type, Combine, Term),
    /// With the type of its keys first, as for the next.
    DictMerger(Type, Type, Combine),
    GroupMerger(Type, Type),
    Struct(Vec<Sink>),
}

impl Sink {
    /// Each single builder within the one at `path`, with its own path.
    fn leaves(&self, path: String) -> Vec<(String, &Sink)> {
        let Sink::Struct(fields) = self else { return vec![(path, self)] };
        let fields = fields.iter().enumerate();
        fields.flat_map(|(index, field)| field.leaves(format!("{path}.${index}"))).collect()
    }
}

/// A term that gives the next state of a builder.
struct Fed {
    text: String,
    /// The most items that it merges into any one leaf.
    most: usize,
    /// Whether it merges exactly one item into each appender.
    once: bool,
}

impl Fed {
    fn uneven(text: String, most: usize) -> Fed {
        Fed { text, most, once: false }
    }
}

impl Generator {
    /// One loop or two into a builder or a struct of them, and a name for each result.
    pub fn build(&mut self, depth: usize) -> Vec<(String, String)> {
        let sink = self.sink(2);
        let mut builder = self.start(&sink);
        let (mut most, mut aligned) = (0, None);
        for pass in 0..self.pick(&[1, 1, 1, 1, 2]) {
            let source = self.source(depth - 1);
            let (fed, once) = self.feed_in_loop(&sink, &source, &builder, depth);
            (builder, most) = (fed.text, most + fed.most);
            aligned = source.extent.filter(|_| once && pass == 0);
        }
        let name = self.name("b");
        let mut lets = vec![(name.clone(), format!("let {name} = {builder};"))];
        for (path, leaf) in sink.leaves(name) {
            let text = format!("result({path})");
            let result = match leaf {
                Sink::Appender(ty) => {
                    Term::vector(text, ty.clone(), aligned.unwrap_or_else(|| self.extent(most)))
                }
                Sink::VecMerger(ty, _, like) => Term::vector(text, ty.clone(), like.extent()),
                Sink::Merger(ty, _) => Term::new(text, ty.clone()),
                Sink::DictMerger(key, item, _) | Sink::GroupMerger(key, item) => {
                    let groups = matches!(leaf, Sink::GroupMerger(..));
                    let value = if groups { Type::vector(item.clone()) } else { item.clone() };
                    lets.extend(self.read_dictionary(
                        &text,
                        Type::structure([key.clone(), value]),
                        most,
                    ));
                    continue;
                }
                Sink::Struct(_) => unreachable!("a struct is not a leaf"),
            };
            lets.push(self.define(result));
        }
        lets
    }

    /// A loop that gives one number.
    pub fn reduction(&mut self, ty: Scalar, depth: usize) -> String {
        let source = self.source(depth.saturating_sub(1));
        if self.chance(40) {
            if ty.is_integer() && source.element() == ty.into() {
                return format!("sum({})", source.text);
            }
            let item = self.lambda(&source, |g| g.combinable(&ty.into(), MergeOp::Add, depth));
            return format!("sum(map({}, {item}))", source.text);
        }
        let sink = Sink::Merger(ty.into(), Combine::Basic(self.pick(MergeOp::ALL)));
        let start = self.start(&sink);
        format!("result({})", self.feed_in_loop(&sink, &source, &start, depth).0.text)
    }

    fn sink(&mut self, depth: usize) -> Sink {
        let (ty, op) = self.monoid(depth.clamp(1, 2));
        match self.between(0..=12) {
            10..=11 => Sink::DictMerger(self.key_type(2), ty, op),
            12 => Sink::GroupMerger(self.key_type(1), self.any_type(1)),
            0..=3 if depth > 0 && self.chance(50 * depth) => {
                Sink::Struct((0..self.between(1..=4)).map(|_| self.sink(depth - 1)).collect())
            }
            0..=1 | 4..=5 => Sink::Appender(self.any_type(1)),
            2 | 6..=7 => Sink::Merger(ty, op),
            _ => {
                // Every merge repeats this text, and the interpreter copies a slice.
                let like = self.any_vector();
                let most = if like.extent().most > self.room() { SHORT } else { usize::MAX };
                let overwrites = matches!(op, Combine::Basic(_)) && self.chance(35);
                let op = if overwrites { Combine::Last } else { op };
                Sink::VecMerger(ty, op, self.at_most(like, most.min(self.room())))
            }
        }
    }

    pub fn numbers_type(&self, depth: usize) -> Type {
        if depth == 0 || self.chance(75) {
            return self.number_type().into();
        }
        Type::structure((0..self.between(1..=3)).map(|_| self.numbers_type(depth - 1)))
    }

    fn start(&mut self, sink: &Sink) -> String {
        match sink {
            Sink::Appender(ty) if self.chance(10) => format!("appender[{ty}]({})", self.index(0)),
            Sink::Appender(ty) => format!("appender[{ty}]"),
            Sink::Merger(ty, op) => {
                let merger = op.builder("merger", &ty.to_string(), ty);
                if self.chance(25) {
                    format!("{merger}({})", self.item_for(ty, *op, 1))
                } else {
                    merger
                }
            }
            Sink::VecMerger(ty, op, like) => {
                let vecmerger = op.builder("vecmerger", &ty.to_string(), ty);
                let is_exact = !ty.any_leaf(&|leaf| leaf.as_scalar().is_some_and(Scalar::is_float));
                if is_exact && like.element() == *ty && matches!(op, Combine::Basic(_)) {
                    return format!("{vecmerger}({})", like.text);
                }
                let item = self.lambda(like, |g| g.item_for(ty, *op, 1));
                format!("{vecmerger}(map({}, {item}))", like.text)
            }
            Sink::DictMerger(key, ty, op) => op.builder("dictmerger", &format!("{key}, {ty}"), ty),
            Sink::GroupMerger(key, ty) => format!("groupmerger[{key}, {ty}]"),
            Sink::Struct(fields) => braces(fields.iter().map(|field| self.start(field))),
        }
    }

    /// Also says whether each row merges once into each appender.
    fn feed_in_loop(
        &mut self,
        sink: &Sink,
        source: &Term,
        builder: &str,
        depth: usize,
    ) -> (Fed, bool) {
        let (mut most, mut once) = (0, false);
        let text = self.for_loop(source, builder, |g, inner| {
            let row = g.feed(sink, inner, depth);
            (most, once) = (row.most, row.once);
            row.text
        });
        (Fed::uneven(text, most * source.extent().most), once)
    }

    /// Uses `builder`, which is a name or a field, exactly once on every path.
    fn feed(&mut self, sink: &Sink, builder: &str, depth: usize) -> Fed {
        let Some(less) = self.descend(depth) else { return self.merge(sink, builder, 0) };
        match self.between(0..=19) {
            0..=4 => {
                let (test, yes) = (self.row_test(depth), self.feed(sink, builder, less));
                let skip = Fed::uneven(builder.into(), 0);
                let no = if self.chance(40) { self.feed(sink, builder, less) } else { skip };
                let [yes, no] = if self.chance(25) { [no, yes] } else { [yes, no] };
                let text = self.branch(&test, &yes.text, &no.text);
                Fed { text, most: yes.most.max(no.most), once: yes.once && no.once }
            }
            5..=6 => {
                let (first, name) = (self.feed(sink, builder, less), self.name("b"));
                let second = self.feed(sink, &name, less);
                let text = format!("(let {name} = {}; {})", first.text, second.text);
                Fed::uneven(text, first.most + second.most)
            }
            7..=8 => {
                let (mut most, mut once) = (0, false);
                let text = self.after_statement(less, |g| {
                    let rest = g.feed(sink, builder, less);
                    (most, once) = (rest.most, rest.once);
                    rest.text
                });
                Fed { text, most, once }
            }
            9..=11 if self.may_loop() => {
                let source = self.source(less);
                self.feed_in_loop(sink, &source, builder, less).0
            }
            12 if self.may_loop() => {
                let mut most = 0;
                let (text, rounds) = self.rounds(builder, less, |g, state| {
                    let round = g.feed(sink, state, less);
                    most = round.most;
                    round.text
                });
                Fed::uneven(text, most * rounds)
            }
            _ => self.merge(sink, builder, depth),
        }
    }

    fn merge(&mut self, sink: &Sink, builder: &str, depth: usize) -> Fed {
        let text = match sink {
            Sink::Appender(ty) => format!("merge({builder}, {})", self.row_value(ty, depth)),
            Sink::Merger(ty, op) => {
                format!("merge({builder}, {})", self.item_for(ty, *op, depth))
            }
            Sink::VecMerger(ty, op, like) => {
                let item = self.item_for(ty, *op, depth);
                let at = |_: &Self, index: &str| format!("merge({builder}, {{{index}, {item}}})");
                self.within(&format!("len({})", like.text), depth, at, builder)
            }
            Sink::DictMerger(key, ty, op) => {
                let key = self.row_value(key, depth.min(2));
                format!("merge({builder}, {{{key}, {}}})", self.item_for(ty, *op, depth))
            }
            Sink::GroupMerger(key, ty) => {
                let entry =
                    braces([key, ty].into_iter().map(|ty| self.row_value(ty, depth.min(2))));
                format!("merge({builder}, {entry})")
            }
            Sink::Struct(fields) => {
                let (mut most, mut once) = (0, true);
                let text = braces(fields.iter().enumerate().map(|(index, field)| {
                    let path = format!("{builder}.${index}");
                    let fed = match self.chance(25) {
                        true => Fed::uneven(path, 0),
                        false => self.feed(field, &path, depth.min(2)),
                    };
                    (most, once) = (fed.most.max(most), fed.once && once);
                    fed.text
                }));
                return Fed { text, most, once };
            }
        };
        Fed { text, most: 1, once: true }
    }

    /// An item that `op` combines to the same bits in any order.
    pub fn combinable(&mut self, ty: &Type, op: MergeOp, depth: usize) -> String {
        let Some(ty) = ty.as_scalar() else {
            return braces(
                ty.fields().iter().map(|field| self.combinable(field, op, depth.min(2))),
            );
        };
        let depth = depth.min(2);
        let float = |value: f64| spelled(Literal::float(ty, value));
        match op {
            MergeOp::Add if ty.is_float() && self.chance(10) => {
                let odd = float(self.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]));
                format!(
                    "select({}, {odd}, {})",
                    self.condition(1),
                    self.combinable(&ty.into(), op, 1)
                )
            }
            MergeOp::Add if ty.is_float() => {
                let whole = self.scalar(Scalar::I8, depth);
                format!("({ty}({whole} % 32c) * {})", float(self.pick(&[1.0, 0.5, 0.25])))
            }
            MergeOp::Mul if ty.is_float() => {
                let sign =
                    format!("select({}, {}, {})", self.condition(depth), float(-1.0), float(1.0));
                format!("select({} % 8L == 3L, {}, {sign})", self.index(depth), float(2.0))
            }
            // A few even factors would make every product zero.
            MergeOp::Mul if self.chance(85) => {
                format!("({} | {})", self.scalar(ty, depth), number(ty, 1))
            }
            _ => self.row_value(&ty.into(), depth),
        }
    }
}
