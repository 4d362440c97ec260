//! `einsum`: its subscripts, and the order in which it contracts pairs of operands.

use rustc_hash::FxHashMap;

use super::conversion::computed_as;
use super::plain::invalid;
use super::products::{Labelled, contract, total};
use super::{Operand, astype, result_type};
use crate::{Array, MAX_AXES, Result, Shape, View};

/// A letter's label is its code. The axes of an ellipsis count back from this one.
const ELLIPSIS_END: usize = 128 + MAX_AXES;
/// The search for an order takes time that grows with the cube of this. It is NumPy's limit too.
const MAX_OPERANDS: usize = 63;

/// The labels of each operand, which has so many axes, and those of the result.
fn parse(subscripts: &str, ndims: &[usize]) -> Result<(Vec<Shape>, Shape)> {
    let subscripts = subscripts.replace(' ', "");
    let (inputs, output) =
        subscripts.split_once("->").map_or((&*subscripts, None), |(a, b)| (a, Some(b)));
    let (terms, given) = (inputs.split(',').count(), ndims.len());
    if terms != given {
        return invalid(format!(
            "einsum has subscripts for {terms} operands, but was given {given}"
        ));
    } else if given > MAX_OPERANDS {
        return invalid(format!("einsum takes at most {MAX_OPERANDS} operands"));
    }
    let spelled = |(term, &ndim): (&str, &usize)| {
        let labels = labels(term, |letters| ndim.saturating_sub(letters))?;
        match labels.len() == ndim {
            true => Ok(labels),
            false => invalid(format!("the subscripts '{term}' do not fit {ndim} axes")),
        }
    };
    let inputs = inputs.split(',').zip(ndims).map(spelled).collect::<Result<Vec<_>>>()?;
    let result = result_labels(&inputs.iter().flatten().copied().collect::<Vec<_>>(), output)?;
    Ok((inputs, result))
}

/// The view that subscripts for one operand name, if they sum nothing.
pub fn einsum_view(subscripts: &str, shape: &[usize]) -> Result<Option<View>> {
    let (mut inputs, result) = parse(subscripts, &[shape.len()])?;
    let (view, labels) = without_repeats(shape, inputs.remove(0))?;
    let axis = |label: &usize| labels.iter().position(|own| own == label);
    let order: Shape = result.iter().filter_map(axis).collect();
    (order.len() == labels.len()).then(|| view.permute(&order)).transpose()
}

pub fn einsum<'a>(subscripts: &str, operands: &[Array<'a>]) -> Result<Array<'a>> {
    let (inputs, result) = parse(subscripts, &operands.iter().map(Array::ndim).collect::<Shape>())?;
    let dtype = result_type(&operands.iter().map(Operand::Array).collect::<Vec<_>>());
    let factor = |(array, labels): (&Array<'a>, Shape)| {
        let (view, labels) = without_repeats(array.shape()?, labels)?;
        Ok(Labelled { array: astype(&array.view(&view)?, computed_as(dtype))?, labels })
    };
    let mut factors = operands.iter().zip(inputs).map(factor).collect::<Result<Vec<_>>>()?;
    let extents = extents(&factors)?;
    for at in 0..factors.len() {
        let labels = surviving(&factors, &[at], &result);
        let summed = |&axis: &usize| !labels.contains(&factors[at].labels[axis]);
        let axes: Shape = (0..factors[at].labels.len()).filter(summed).collect();
        factors[at] = Labelled { array: total(&factors[at].array, &axes)?, labels };
    }
    while let Some(pair) = cheapest_pair(&factors, &result, &extents) {
        let labels =
            if factors.len() == 2 { result.clone() } else { surviving(&factors, &pair, &result) };
        let (second, first) = (factors.remove(pair[1]), factors.remove(pair[0]));
        factors.insert(pair[0], Labelled { array: contract(first, second, &labels)?, labels });
    }
    astype(&factors[0].arranged(&result)?, dtype)
}

/// `hidden` gives the number of axes that an ellipsis stands for, from the number of letters.
fn labels(term: &str, hidden: impl FnOnce(usize) -> usize) -> Result<Shape> {
    let (before, after, hidden) = match term.split_once("...") {
        Some((before, after)) => (before, after, hidden(before.len() + after.len())),
        None => (term, "", 0),
    };
    if let Some(wrong) = before.chars().chain(after.chars()).find(|it| !it.is_ascii_alphabetic()) {
        return invalid(format!(
            "invalid subscript '{wrong}' in einsum: subscripts must be letters"
        ));
    }
    let letters = |text: &str| text.bytes().map(usize::from).collect::<Shape>();
    Ok(letters(before)
        .into_iter()
        .chain(ELLIPSIS_END - hidden..ELLIPSIS_END)
        .chain(letters(after))
        .collect())
}

/// With no output given: the ellipsis, and then the letters that occur once, in order.
fn result_labels(inputs: &[usize], output: Option<&str>) -> Result<Shape> {
    let is_letter = |label: usize| label < ELLIPSIS_END - MAX_AXES;
    let first_hidden = inputs.iter().copied().filter(|&label| !is_letter(label)).min();
    let hidden = first_hidden.unwrap_or(ELLIPSIS_END)..ELLIPSIS_END;
    let occurrences = |labels: &[usize], label| labels.iter().filter(|&&own| own == label).count();
    let Some(output) = output else {
        let single = (0..128).filter(|&label| occurrences(inputs, label) == 1);
        return Ok(hidden.chain(single).collect());
    };
    let result = labels(output, |_| hidden.len())?;
    let is_wrong = |&&label: &&usize| occurrences(&result, label) > 1 || !inputs.contains(&label);
    if let Some(&wrong) = result.iter().find(is_wrong) {
        let letter = wrong as u8 as char;
        return invalid(format!(
            "einsum's output subscript '{letter}' is repeated, or is in no input"
        ));
    } else if first_hidden.is_some_and(|label| !result.contains(&label)) {
        return invalid("einsum's output needs '...' for the axes that its inputs leave out");
    }
    Ok(result)
}

/// A label that occurs twice takes the diagonal.
fn without_repeats(shape: &[usize], mut labels: Shape) -> Result<(View, Shape)> {
    let mut view = View::whole(shape);
    let earlier = |labels: &Shape, at: usize| {
        Some((labels[..at].iter().position(|&own| own == labels[at])?, at))
    };
    while let Some((first, second)) = (0..labels.len()).find_map(|at| earlier(&labels, at)) {
        if view.shape()[first] != view.shape()[second] {
            let letter = labels[first] as u8 as char;
            return invalid(format!("the axes with subscript '{letter}' differ in extent"));
        }
        view = view.diagonal(first, second)?;
        labels.remove(second);
        let label = labels.remove(first);
        labels.push(label);
    }
    Ok((view, labels))
}

fn extents(factors: &[Labelled]) -> Result<FxHashMap<usize, usize>> {
    let mut extents = FxHashMap::default();
    for factor in factors {
        for (&label, &own) in factor.labels.iter().zip(factor.array.shape()?) {
            let common = extents.entry(label).or_insert(1);
            *common = crate::broadcast_shapes([&[*common][..], &[own]].into_iter())?[0];
        }
    }
    Ok(extents)
}

/// The labels of the `chosen` factors that the result or another factor has.
fn surviving(factors: &[Labelled], chosen: &[usize], result: &[usize]) -> Shape {
    let mut labels = Shape::new();
    for &label in chosen.iter().flat_map(|&at| &factors[at].labels) {
        let has_it = |at: usize| !chosen.contains(&at) && factors[at].axis(label).is_some();
        if !labels.contains(&label) && (result.contains(&label) || (0..factors.len()).any(has_it)) {
            labels.push(label);
        }
    }
    labels
}

/// The pair whose product is smallest beside its factors, and of those the one with least work.
fn cheapest_pair(
    factors: &[Labelled],
    result: &[usize],
    extents: &FxHashMap<usize, usize>,
) -> Option<[usize; 2]> {
    let size = |labels: &[usize]| labels.iter().map(|label| extents[label] as f64).product::<f64>();
    let cost = |pair: &[usize; 2]| {
        let [a, b] = pair.map(|at| &factors[at].labels);
        let more: Shape = b.iter().copied().filter(|label| !a.contains(label)).collect();
        (size(&surviving(factors, pair, result)) - size(a) - size(b), size(a) * size(&more))
    };
    let pairs = (0..factors.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    let costed = pairs.map(|pair| (cost(&pair), pair));
    let order = |a: &(f64, f64), b: &(f64, f64)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1));
    costed.min_by(|a, b| order(&a.0, &b.0)).map(|(_, pair)| pair)
}
