//! A term is a list of its parts, each after its arguments. So neither depth nor sharing costs more.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use spelter::ir::deeper;

use crate::term::{Op, Term};
use crate::{DataType, Place};

/// The faults of a longer query name no place, as each would carry all its text.
const MOST_TEXT_BYTES: usize = 1 << 14;

#[derive(Serialize, Deserialize)]
struct Part {
    op: Op,
    args: Vec<usize>,
    ty: DataType,
    place: Option<Place>,
}

fn add<'t>(term: &'t Term, parts: &mut Vec<Part>, known: &mut FxHashMap<&'t Term, usize>) -> usize {
    if let Some(at) = known.get(term) {
        return *at;
    }
    let args = term.args().iter().map(|arg| deeper(|| add(arg, parts, known))).collect();
    let place = term.place().filter(|it| it.text.len() <= MOST_TEXT_BYTES).cloned();
    parts.push(Part { op: term.op().clone(), args, ty: term.ty().clone(), place });
    *known.entry(term).or_insert(parts.len() - 1)
}

impl Serialize for Term {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if self.is_volatile() {
            return Err(ser::Error::custom("a task that is run again would draw other values"));
        }
        let mut parts = Vec::new();
        add(self, &mut parts, &mut FxHashMap::default());
        parts.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Term {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Term, D::Error> {
        let mut terms = Vec::<Term>::new();
        for Part { op, args, ty, place } in Vec::deserialize(input)? {
            if let Op::Column(column) = &op {
                column.reserve();
            }
            let args: Option<Vec<Term>> = args.iter().map(|at| terms.get(*at).cloned()).collect();
            let term = Term::new(op, args.ok_or(de::Error::custom("a part is missing"))?, ty);
            terms.push(place.iter().fold(term, Term::at));
        }
        terms.pop().ok_or(de::Error::custom("a term has no parts"))
    }
}
