//! Random sorts, dictionaries, scans, folds and the rest of what makes one vector from others.
//!
//! Every comparison is a total order and every `tovec` is sorted, so each has one exact answer.

use spelter::ir::MergeOp;
use spelter::{Scalar, Type};

use super::generator::{Generator, SHORT, Term};
use super::generator_scalars::{braces, number};

impl Generator {
    pub fn collection(&mut self, depth: usize) -> Term {
        let depth = depth.min(2);
        match self.between(0..=15) {
            0..=2 => self.sorted(depth),
            3..=4 => self.carried_scan(depth),
            5..=6 => self.running_total(depth),
            7..=9 => self.folded(depth),
            10 => self.permuted(depth),
            11 => self.strided_array(),
            12 => self.in_simd_groups(depth),
            13 => self.through_bytes(),
            _ => self.through_function(depth),
        }
    }

    /// A type with one order, and no two values that are one key.
    pub fn key_type(&self, depth: usize) -> Type {
        match self.between(0..=9) {
            0..=1 if depth > 0 => {
                Type::structure((0..self.between(1..=3)).map(|_| self.key_type(depth - 1)))
            }
            2..=3 if depth > 0 => Type::vector(self.key_type(depth - 1)),
            _ => self.integer_type().into(),
        }
    }

    pub fn integer_type(&self) -> Scalar {
        let ty = self.number_type();
        if ty.is_integer() { ty } else { self.pick(&[Scalar::I8, Scalar::I32, Scalar::U64]) }
    }

    /// The `let`s that read the dictionary which `result` gives: its entries, and some searches.
    pub fn read_dictionary(
        &mut self,
        result: &str,
        entry: Type,
        most: usize,
    ) -> Vec<(String, String)> {
        let ([key, value], name) = (entry.fields().as_array().unwrap(), self.name("b"));
        let mut lets = vec![(name.clone(), format!("let {name} = {result};"))];
        let mut entries = format!("sort(tovec({name}), |l, r| compare(l.$0, r.$0))");
        if value.element().is_some() {
            // A group may be longer than a vector within another is allowed to be.
            let tail = format!("slice(e.$1, max(len(e.$1) - {SHORT}L, 0L), -1L)");
            entries = format!("map({entries}, |e| {{e.$0, {tail}}})");
        }
        let entries = Term::vector(entries, entry.clone(), self.extent(most));
        lets.push(self.define(entries));
        if self.chance(60) {
            let (source, sought) = (self.known_vector(), self.name("k"));
            let search = self.lambda(&source, |g| {
                let found = g.convert(&format!("lookup({name}, {sought})"), value, Scalar::I64);
                let test = match g.between(0..=1) {
                    _ if g.dares() => "true".into(),
                    0 => format!("keyexists({name}, {sought})"),
                    _ => format!("optlookup({name}, {sought}).$0"),
                };
                format!(
                    "let {sought} = {}; {}",
                    g.row_value(key, 1),
                    g.branch(&test, &found, "-1L")
                )
            });
            let text = format!("map({}, {search})", source.text);
            lets.push(self.define(Term::vector(text, Type::I64, source.extent())));
        }
        lets
    }

    fn sorted(&mut self, depth: usize) -> Term {
        let vector = self.known_vector();
        let vector = self.at_most(vector, self.room().div_ceil(8));
        let (pair, name) = (self.pick(&["l, r", "r, l"]), self.name("g"));
        let is_ordered = !vector
            .element()
            .any_part(&|part| part.as_scalar().is_some_and(|scalar| !scalar.is_integer()));
        let key = if is_ordered && self.chance(50) {
            "|x| x".into()
        } else {
            let ty = self.key_type(1);
            self.scoped(8, |g| g.lambda(&vector, |g| g.row_value(&ty, depth.min(1))))
        };
        let order = format!("|{pair}| compare({name}(l), {name}(r))");
        Term { text: format!("(let {name} = {key}; sort({}, {order}))", vector.text), ..vector }
    }

    fn carried_scan(&mut self, depth: usize) -> Term {
        let (source, types) = (self.source(depth), [self.any_type(1), self.any_type(1)]);
        let (initial, state) = (self.value(&types[0], 1), self.name("s"));
        let step = self.scoped(1, |g| {
            g.declare(Term::new(state.clone(), types[0].clone()));
            g.lambda(&source, |g| braces(types.iter().map(|ty| g.row_value(ty, depth))))
        });
        let text = format!("scan({}, {initial}, |{state}, {})", source.text, &step[1..]);
        Term::vector(text, types[1].clone(), source.extent())
    }

    fn running_total(&mut self, depth: usize) -> Term {
        let (source, (ty, op)) = (self.source(depth), self.monoid(1));
        let item = self.lambda(&source, |g| g.item_for(&ty, op, depth));
        let merger = op.builder("merger", &ty.to_string(), &ty);
        Term::vector(format!("scan(map({}, {item}), {merger})", source.text), ty, source.extent())
    }

    /// Numbers that `op` combines exactly, one for each row of a known vector.
    fn column(&mut self, op: MergeOp, depth: usize) -> Term {
        let (source, ty) = (self.known_vector(), Type::from(self.number_type()));
        let item = self.lambda(&source, |g| g.combinable(&ty, op, depth));
        Term::vector(format!("map({}, {item})", source.text), ty, source.extent())
    }

    /// A control vector for the vector `name`, which is `like` in length.
    fn ids(&mut self, name: &str, like: &Term) -> String {
        let [size, lanes] =
            [&[1, 3, 16, 100], &[1, 2, 3, 8]].map(|sizes| match self.between(0..=3) {
                0 if self.dares() => self.index(0),
                0 => format!("({} % 20L | 1L)", self.index(0)),
                _ => self.pick(sizes).to_string(),
            });
        let rows = format!("range({name})");
        match self.between(0..=6) {
            0..=1 => format!("{rows} / {size}"),
            2 => format!("{rows} % {lanes}"),
            3 => format!("{rows} / {size} * {lanes} + {rows} % {lanes}"),
            4 => format!("{rows} / {size} % {lanes}"),
            _ => {
                let (like, ty) = (Term { text: name.into(), ..like.clone() }, self.number_type());
                format!("map({name}, {})", self.lambda(&like, |g| g.row_value(&ty.into(), 1)))
            }
        }
    }

    fn folded(&mut self, depth: usize) -> Term {
        use MergeOp::*;
        let folds = [("sum", Add), ("product", Mul), ("min", Min), ("max", Max), ("scan", Add)];
        let (fold, op) = self.pick(&[&folds[..], &[("count", Add), ("select", Min)]].concat());
        let values = self.column(op, depth);
        let [name, ids] = ["c", "c"].map(|prefix| self.name(prefix));
        let lets =
            format!("let {name} = {}; let {ids} = {};", values.text, self.ids(&name, &values));
        let text = if self.chance(70) {
            let moved = format!("scatter(zip({name}, {ids}), partition({ids}))");
            format!("({lets} let moved = {moved}; fold_{fold}(moved.$0, moved.$1))")
        } else {
            format!("({lets} fold_{fold}({name}, {ids}))")
        };
        let ty = if matches!(fold, "count" | "select") { Type::I64 } else { values.element() };
        Term::vector(text, ty, self.extent(values.extent().most))
    }

    fn permuted(&mut self, depth: usize) -> Term {
        let (vector, name) = (self.known_vector(), self.name("c"));
        let positions = match self.between(0..=2) {
            _ if self.dares() => {
                format!("map({name}, {})", self.lambda(&vector, |g| g.index(depth)))
            }
            0 => format!("len({name}) - 1L - range({name})"),
            _ => format!("partition({})", self.ids(&name, &vector)),
        };
        let (text, op) = (&vector.text, self.pick(&["scatter", "gather"]));
        Term { text: format!("(let {name} = {text}; {op}({name}, {positions}))"), ..vector }
    }

    /// A known vector, read as the transpose of a matrix.
    fn strided_array(&mut self) -> Term {
        let (vector, columns) = (self.known_vector(), self.between(1..=5));
        let name = &vector.text;
        let rows = format!("(len({name}) / {columns}L + {}L)", u8::from(self.dares()));
        let mut shape = format!("[{columns}L, {rows}]");
        if self.chance(50) {
            shape = format!("slice({shape}, 0L, 2L)");
        }
        let text =
            format!("nditer({name}, 0L, {rows} * {columns}L, 1L, {shape}, [1L, {columns}L])");
        Term::vector(text, vector.element(), self.extent(vector.extent().most + columns))
    }

    fn in_simd_groups(&mut self, depth: usize) -> Term {
        let (values, name) = (self.column(MergeOp::Min, depth), self.name("c"));
        let ty = values.element().as_scalar().unwrap();
        let (other, op) = (number(ty, 3), self.pick(&["+", "-", "*"]));
        let body = |k: &str| format!("|b, i, x| merge(b, select(x < {k}, x {op} {k}, x))");
        let groups = body(&format!("broadcast({other})"));
        let groups = format!("for(simditer({name}), appender, {groups})");
        let all = format!("for(fringeiter({name}), {groups}, {})", body(&other));
        Term { text: format!("(let {name} = {}; result({all}))", values.text), ..values }
    }

    fn through_bytes(&mut self) -> Term {
        let vector = self.known_vector();
        let vector = self.at_most(vector, SHORT);
        let mut bytes = format!("serialize({})", vector.text);
        if self.dares() {
            bytes = format!("slice({bytes}, 0L, {})", self.index(0));
        }
        Term { text: format!("deserialize[{}]({bytes})", vector.ty), ..vector }
    }

    /// A function that is named, and called in two loops.
    fn through_function(&mut self, depth: usize) -> Term {
        let (vector, ty, name) = (self.known_vector(), self.any_type(1), self.name("g"));
        let (rows, function) = (&vector.text, self.lambda(&vector, |g| g.row_value(&ty, depth)));
        let text =
            format!("(let {name} = {function}; zip(map({rows}, {name}), map({rows}, {name})))");
        Term::vector(text, Type::structure([ty.clone(), ty]), vector.extent())
    }
}
