//! Finds the keys that a sort's function compares, however it spells that.
//!
//! A key is one expression, computed for each of the two elements and then compared. The function
//! is run in the abstract, knowing only how its keys compare. The first key that it asks about
//! leads if the answer then follows from that alone; the next is what it asks if that key ties.

use std::cmp::Ordering;

use rustc_hash::{FxHashMap, FxHashSet};
use spelter_ir::{BinaryOp, Builder, Function, Literal, Op, Region, Scalar, Type, Value, deeper};

use super::likeness::alike;
use crate::facts::{is_speculable, region_size};

/// A larger function is not looked into.
const MAX_NODES: usize = 2_000;
/// Each key costs a pass over all rows, while few rows tie on so many.
const MAX_KEYS: usize = 8;

pub(super) struct Key {
    pub value: Value,
    /// The parameter that it is computed from, and the nodes that do that, in order.
    pub element: Value,
    pub nodes: Vec<Value>,
    pub descending: bool,
    pub is_string: bool,
    pub may_fault: bool,
}

#[derive(Default)]
pub(super) struct Keys {
    /// Each decides the order of elements that tie on those before it.
    pub leading: Vec<Key>,
    /// Whether they are all numbers, and elements that tie on all of them stay as they are.
    pub decide_all: bool,
}

impl Keys {
    pub fn of(f: &Function, order: Region) -> Keys {
        let has_effect = |value| matches!(f.op(value), Op::Assert | Op::Foreign(_));
        if region_size(f, order) > MAX_NODES
            || f.nodes(order).iter().any(|&node| f.any_within(node, &has_effect))
        {
            return Keys::default();
        }
        let mut inside: FxHashSet<_> = f.params(order).iter().copied().collect();
        f.walk(order, &mut |value| {
            inside.insert(value);
            inside.extend(f.op(value).regions().iter().flat_map(|&region| f.params(region)));
        });
        let mut trial = Trial {
            f,
            order,
            inside,
            keys: Vec::new(),
            last: Ordering::Equal,
            known: FxHashMap::default(),
        };
        let decide_all = trial.find_keys();
        Keys { leading: trial.keys, decide_all }
    }
}

/// Why a value is not known.
enum Unknown {
    /// It depends on how this new key compares.
    Asks(Key),
    Opaque,
}

/// A run of the function on elements that tie on all `keys` but the last.
struct Trial<'f> {
    f: &'f Function,
    order: Region,
    inside: FxHashSet<Value>,
    keys: Vec<Key>,
    /// How the first element's last key compares with the second's.
    last: Ordering,
    known: FxHashMap<Value, Literal>,
}

impl Trial<'_> {
    /// Says whether the keys that it found decide all.
    fn find_keys(&mut self) -> bool {
        loop {
            let key = match self.follows(Ordering::Equal) {
                Ok(follows) => return !follows,
                Err(Unknown::Asks(key)) if self.keys.len() < MAX_KEYS => key,
                Err(_) => return false,
            };
            let is_string = key.is_string;
            self.keys.push(key);
            let outcomes = (self.follows(Ordering::Less), self.follows(Ordering::Greater));
            let key = self.keys.pop().expect("it was just pushed");
            match outcomes {
                (Ok(descending), Ok(rising)) if descending != rising => {
                    self.keys.push(Key { descending, ..key });
                }
                _ => return false,
            }
            if is_string {
                return false;
            }
        }
    }

    fn follows(&mut self, last: Ordering) -> Result<bool, Unknown> {
        self.last = last;
        self.known.clear();
        Ok(self.value(self.f.result(self.order))?.as_integer() > 0)
    }

    fn value(&mut self, value: Value) -> Result<Literal, Unknown> {
        if let Some(&known) = self.known.get(&value) {
            return Ok(known);
        }
        let known = deeper(|| self.compute(value))?;
        self.known.insert(value, known);
        Ok(known)
    }

    fn compute(&mut self, value: Value) -> Result<Literal, Unknown> {
        let (f, args) = (self.f, self.f.args(value));
        let is_number = |arg| f.ty(arg).as_scalar().is_some_and(Scalar::is_number);
        match *f.op(value) {
            Op::Literal(literal) => Ok(literal),
            _ if !self.inside.contains(&value) => Err(Unknown::Opaque),
            Op::Unary(op) => op.apply([self.value(args[0])?]).map_err(|_| Unknown::Opaque),
            Op::Cast(to) => Ok(self.value(args[0])?.cast(to)),
            Op::Binary(op) => {
                let compares = op.is_comparison() && is_number(args[0]);
                let operands = match compares.then(|| self.key(args[0], args[1])).flatten() {
                    Some(key) => [self.sign(key)?, 0.into()],
                    None => [self.value(args[0])?, self.value(args[1])?],
                };
                op.apply(operands).map_err(|_| Unknown::Opaque)
            }
            Op::Select => {
                if let Some(key) = ordered_strings(f, value).and_then(|[a, b]| self.key(a, b)) {
                    return self.sign(key);
                }
                let holds = self.value(args[0])?.is_true();
                self.value(args[if holds { 1 } else { 2 }])
            }
            Op::If { branches, .. } => {
                let holds = self.value(args[0])?.is_true();
                self.value(f.result(branches[usize::from(!holds)]))
            }
            _ => Err(Unknown::Opaque),
        }
    }

    /// The key, if `left` is one of an element and `right` is the same of the other.
    fn key(&self, left: Value, right: Value) -> Option<Key> {
        let (f, params) = (self.f, self.f.params(self.order));
        let (left, right) = (unpacked(f, left), unpacked(f, right));
        let (mut needed, mut pending) = (FxHashSet::default(), vec![left]);
        while let Some(value) = pending.pop() {
            if self.inside.contains(&value) && needed.insert(value) {
                pending.extend(f.dependencies(value));
            }
        }
        let (element, other) = match (needed.remove(&params[0]), needed.remove(&params[1])) {
            (true, false) => (params[0], params[1]),
            (false, true) => (params[1], params[0]),
            _ => return None,
        };
        let mut nodes = Vec::from_iter(needed);
        nodes.sort_unstable();
        let risky = || nodes.iter().filter(|&&node| !is_speculable(f, f.op(node), f.args(node)));
        // What is in a branch may have been safe only there.
        let always_runs = risky().all(|node| f.nodes(self.order).contains(node));
        let (may_fault, is_string) = (risky().next().is_some(), f.ty(left).element().is_some());
        (always_runs && self.mirrors([left, right], [element, other])).then_some(Key {
            value: left,
            element,
            nodes,
            descending: false,
            is_string,
            may_fault,
        })
    }

    fn mirrors(&self, values: [Value; 2], elements: [Value; 2]) -> bool {
        alike([self.f; 2], values, &[elements], |value| !self.inside.contains(&value))
    }

    /// -1, 0 or 1, as the key compares with the same of the other element.
    fn sign(&self, key: Key) -> Result<Literal, Unknown> {
        let is_it = |seen: &Key| self.mirrors([key.value, seen.value], [key.element, seen.element]);
        let ordering = match self.keys.iter().position(is_it) {
            None => return Err(Unknown::Asks(key)),
            Some(index) if index + 1 < self.keys.len() => Ordering::Equal,
            Some(_) if key.element == self.f.params(self.order)[0] => self.last,
            Some(_) => self.last.reverse(),
        };
        Ok((ordering as i32).into())
    }
}

/// What was put in, if the value is a field of a struct that is made on the spot. Its other fields
/// may come from the other element.
fn unpacked(f: &Function, value: Value) -> Value {
    let Op::Field(index) = *f.op(value) else { return value };
    let whole = deeper(|| unpacked(f, f.args(value)[0]));
    if *f.op(whole) == Op::Struct {
        deeper(|| unpacked(f, f.args(whole)[index as usize]))
    } else {
        value
    }
}

/// The two strings, if `sign` is how [`Builder::binary`] spells out their order.
fn ordered_strings(f: &Function, sign: Value) -> Option<[Value; 2]> {
    // The lengths are compared last.
    let lengths = f.args(*f.args(*f.args(sign).get(1)?).first()?);
    let strings = [*f.args(*lengths.first()?).first()?, *f.args(*lengths.get(1)?).first()?];
    let ty = f.ty(strings[0]);
    if !matches!(ty.element()?, Type::Scalar(Scalar::I8 | Scalar::U8)) {
        return None;
    }
    let mut model = Builder::default();
    let (a, b) = (model.param("a", ty.clone()).ok()?, model.param("b", ty.clone()).ok()?);
    let less = model.binary(BinaryOp::Lt, a, b).ok()?;
    let (model, given) = (model.function(), [[a, strings[0]], [b, strings[1]]]);
    alike([model, f], [model.args(less)[0], sign], &given, |_| false).then_some(strings)
}
