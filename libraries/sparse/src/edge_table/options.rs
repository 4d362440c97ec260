//! The options of a call, checked.

use spelter_table::term::Term;
use spelter_table::transducer::{Constant, passed_as};
use spelter_table::{DataType, Field, Value, execute, nearest_name};

use super::Algorithm;
use crate::graph::PageRank;
use crate::{Error, Result};

/// Other spellings, and what each stands for where the algorithm has no option of that name.
const SYNONYMS: [(&str, &str); 10] = [
    ("start", "source"),
    ("source", "src"),
    ("from", "src"),
    ("target", "dst"),
    ("to", "dst"),
    ("weights", "weight"),
    ("alpha", "damping"),
    ("damping_factor", "damping"),
    ("tol", "tolerance"),
    ("max_iter", "max_iterations"),
];

pub(super) struct Options {
    pub algorithm: Algorithm,
    source: Option<Term>,
    /// The names of the columns at each end of an edge.
    pub ends: [Option<String>; 2],
    /// If it is given, a column's name, or none for no weights.
    pub weight: Option<Option<String>>,
    pub is_directed: bool,
    pub pagerank: PageRank,
}

/// The first may be given by position.
fn known(algorithm: Algorithm) -> &'static [&'static str] {
    match algorithm {
        Algorithm::Bfs => &["source", "directed", "src", "dst"],
        Algorithm::Sssp => &["source", "directed", "src", "dst", "weight"],
        Algorithm::PageRank => &[
            "damping",
            "directed",
            "src",
            "dst",
            "weight",
            "iterations",
            "tolerance",
            "max_iterations",
        ],
        Algorithm::Components | Algorithm::Triangles => &["directed", "src", "dst"],
    }
}

fn own_name(algorithm: Algorithm, given: &str) -> Option<&'static str> {
    let find =
        |name: &str| known(algorithm).iter().copied().find(|it| it.eq_ignore_ascii_case(name));
    let synonym = SYNONYMS.iter().find(|it| it.0.eq_ignore_ascii_case(given));
    // Beside a `source` that is a vertex, a `target` would be taken for one too.
    let is_unclear = |name| name == "target" && find("source").is_some();
    find(given).or_else(|| find(synonym.filter(|it| !is_unclear(it.0))?.1))
}

pub(super) fn names_a_column(algorithm: Algorithm, option: &str) -> bool {
    matches!(own_name(algorithm, option), Some("src" | "dst" | "weight"))
}

impl Options {
    pub fn of(algorithm: Algorithm, constants: &[Constant]) -> Result<Options> {
        let (name, known, mut seen) = (algorithm.name(), known(algorithm), Vec::new());
        let (source, ends, weight, pagerank) = Default::default();
        let mut options = Options { algorithm, source, ends, weight, is_directed: true, pagerank };
        for (at, (given, value, ty)) in constants.iter().enumerate() {
            let option = match given {
                Some(given) => own_name(algorithm, given).ok_or_else(|| {
                    let near = nearest_name(given, known.iter().copied());
                    let hint = near.map(|it| format!("; did you mean `{it}`?"));
                    let hint = hint.unwrap_or_else(|| format!("; it has {}", known.join(", ")));
                    Error::query(format!("`{name}` has no option `{given}`{hint}"))
                })?,
                None if at == 0 && known[0] != "directed" => known[0],
                None => {
                    let known = known.join(", ");
                    return Err(Error::query(format!("`{name}` takes options by name: {known}")));
                }
            };
            if seen.contains(&option) {
                return Err(Error::query(format!("`{name}` is given `{option}` twice")));
            }
            seen.push(option);
            options.set(option, Term::literal(value.clone(), ty.clone()))?;
        }
        if known[0] == "source" && options.source.is_none() {
            return Err(Error::query(format!(
                "`{name}` needs a `source`, the vertex to start from"
            )));
        }
        Ok(options)
    }

    fn set(&mut self, option: &str, given: Term) -> Result<()> {
        let name = self.algorithm.name();
        let wrong =
            |what| Error::query(format!("`{name}` takes {what} as `{option}`, not {given}"));
        let typed = |ty| {
            let field = Field { name: option.into(), ty };
            execute::constant(&passed_as(given.clone(), &field, "").ok()?).ok()
        };
        let real =
            || typed(DataType::F64).and_then(|it| it.as_float()).ok_or_else(|| wrong("a number"));
        let count = || {
            let count = typed(DataType::I64).and_then(|it| it.as_integer()?.try_into().ok());
            count.ok_or_else(|| wrong("a whole number from 0"))
        };
        let value = given.as_literal().expect("it is a constant");
        let column = || value.as_text().map(str::to_owned).ok_or_else(|| wrong("a column's name"));
        match (option, value) {
            ("source", Value::Null) => return Err(wrong("a vertex")),
            ("source", _) => self.source = Some(given.clone()),
            ("weight", Value::Null | Value::Bool(false)) => self.weight = Some(None),
            ("src" | "dst" | "iterations" | "tolerance", Value::Null) => {}
            ("weight", _) => self.weight = Some(Some(column()?)),
            ("src" | "dst", _) => self.ends[usize::from(option == "dst")] = Some(column()?),
            ("directed", &Value::Bool(truth)) => self.is_directed = truth,
            ("directed", _) => return Err(wrong("true or false")),
            ("damping", _) => self.pagerank.damping = real()?,
            ("tolerance", _) => self.pagerank.tolerance = Some(real()?),
            ("iterations", _) => self.pagerank.iterations = Some(count()?),
            _ => self.pagerank.max_iterations = count()?,
        }
        Ok(())
    }

    /// A literal to look for among ids of this type. An integer need not fit it.
    pub fn source_as(&self, id: &DataType) -> Result<Option<Term>> {
        let Some(source) = &self.source else { return Ok(None) };
        let is_whole = |ty: &DataType| matches!(ty, DataType::Integer(_) | DataType::HugeInt);
        if is_whole(source.ty()) && is_whole(id) {
            return Ok(Some(source.clone()));
        }
        let field = Field { name: "source".into(), ty: id.clone() };
        let passed =
            passed_as(source.clone(), &field, &format!("`{}` takes", self.algorithm.name()))?;
        Ok(Some(Term::literal(execute::constant(&passed)?, id.clone())))
    }
}
