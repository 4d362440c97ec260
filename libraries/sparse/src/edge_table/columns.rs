//! Which columns of a table are the ends of its edges, and their weights.

use spelter_table::term::Column;
use spelter_table::{Class, DataType, Field, functions, nearest_name};

use super::Algorithm;
use super::options::Options;
use crate::{Error, Result};

const ENDS: [[&str; 2]; 6] = [
    ["src", "dst"],
    ["src", "dest"],
    ["source", "target"],
    ["source", "destination"],
    ["origin", "dest"],
    ["from", "to"],
];

/// The positions of the two ends and of any weight, and the type of the vertices.
pub(super) fn chosen(
    algorithm: Algorithm,
    options: &Options,
    columns: &[Field],
) -> Result<(Vec<usize>, DataType)> {
    let name = algorithm.name();
    let given = |name: &Option<String>| name.as_ref().map(|it| expected(columns, it)).transpose();
    let (mut ends, weight) =
        ([given(&options.ends[0])?, given(&options.ends[1])?], &options.weight);
    let weight = weight.as_ref().map_or(Ok(position(columns, "weight")), given)?;
    let usual = ENDS.iter().find_map(|[a, b]| Some([position(columns, a)?, position(columns, b)?]));
    for end in 0..2 {
        let mut candidates = usual.map(|it| it[end]).into_iter().chain(0..columns.len());
        ends[end] =
            ends[end].or(candidates.find(|&at| !ends.contains(&Some(at)) && weight != Some(at)));
    }
    let [Some(from), Some(to)] = ends else {
        return Err(Error::query(format!("`{name}` needs two columns, for the ends of the edges")));
    };
    let weight = match algorithm {
        Algorithm::Sssp if weight.is_none() && options.weight.is_none() => {
            only_other_number(columns, [from, to])?
        }
        Algorithm::Sssp | Algorithm::PageRank => weight,
        _ => None,
    };
    let id = id_type(name, &columns[from], &columns[to])?;
    Ok(([from, to].into_iter().chain(weight).collect(), id))
}

fn position(columns: &[Field], name: &str) -> Option<usize> {
    let exact = columns.iter().position(|it| *it.name == *name);
    exact.or_else(|| columns.iter().position(|it| it.name.eq_ignore_ascii_case(name)))
}

fn expected(columns: &[Field], name: &str) -> Result<usize> {
    position(columns, name).ok_or_else(|| {
        let near = nearest_name(name, columns.iter().map(|it| &*it.name));
        let hint = near.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
        Error::query(format!("there is no column `{name}`{hint}"))
    })
}

fn only_other_number(columns: &[Field], ends: [usize; 2]) -> Result<Option<usize>> {
    let is_number = |ty: &DataType| {
        matches!(
            ty,
            DataType::Integer(_)
                | DataType::HugeInt
                | DataType::Float(_)
                | DataType::Decimal { .. }
        )
    };
    let is_id = |name: &str| name == "id" || name.ends_with("_id");
    let mut others =
        (0..columns.len()).filter(|at| !ends.contains(at) && is_number(&columns[*at].ty));
    match (others.next(), others.next()) {
        (Some(a), Some(b)) => Err(Error::query(format!(
            "`sssp` could take `{}` or `{}` as the weights; name a column as `weight`, or give null",
            columns[a].name, columns[b].name
        ))),
        (Some(only), _) if is_id(&columns[only].name.to_lowercase()) => Err(Error::query(format!(
            "`{}` seems to be no weight for `sssp`; name a column as `weight`, or give null",
            columns[only].name
        ))),
        (only, _) => Ok(only),
    }
}

fn id_type(name: &str, from: &Field, to: &Field) -> Result<DataType> {
    let [a, b] = [from, to].map(|it| Column::new("", it.ty.clone()).term());
    let why = match functions::common_type(&[&a, &b]) {
        Ok(DataType::Null) => return Ok(DataType::I64),
        Ok(ty) if ty.class() == Class::Opaque || matches!(ty, DataType::Tensor(_)) => "are no ids",
        // As floats, two large integers could become one vertex.
        Ok(DataType::Float(_)) if from.ty.class() != to.ty.class() => "differ in kind",
        Ok(ty) => return Ok(ty),
        Err(_) => "differ in kind",
    };
    Err(Error::query(format!(
        "`{name}` takes `{}` ({}) and `{}` ({}) as the ends of the edges, but those {why}; \
         cast them, or name others as `src` and `dst`",
        from.name, from.ty, to.name, to.ty
    )))
}
