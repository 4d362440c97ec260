//! Copies of graphs that no longer read memory which a host must give back. Nothing is evaluated.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::node::{Args, Node};
use crate::{Array, DType, Memory, Raw, Result, Strides};

/// The same arrays, which read copies of the memory that `is_borrowed`. They share no lazy node with
/// the originals, so they outlive a failed run of those. An array that was lost in one gives `None`.
pub fn independent<'a>(
    arrays: &[Array<'a>],
    is_borrowed: impl Fn(&Memory) -> bool,
) -> Result<Vec<Option<Array<'a>>>> {
    let nodes = operands_first(arrays);
    let borrowed = |node: &Node| {
        let raw = node.value.get().filter(|raw| is_borrowed(&raw.memory))?;
        Some((Arc::as_ptr(&raw.memory).addr(), raw.span(node.dtype, &node.shape)))
    };
    // The views of one array share one copy.
    let mut spans = HashMap::<usize, Range<usize>>::new();
    for (memory, span) in nodes.iter().filter_map(|(node, _)| borrowed(node)) {
        if !span.is_empty() {
            let all = spans.entry(memory).or_insert(span.clone());
            *all = all.start.min(span.start)..all.end.max(span.end);
        }
    }
    let copy = |(memory, span): (usize, Range<usize>)| {
        let copy = Raw::allocate(DType::U8, span.len(), Strides::new(), u64::MAX)?;
        let source = std::ptr::with_exposed_provenance::<u8>(span.start);
        let target = std::ptr::with_exposed_provenance_mut(copy.address);
        // SAFETY: `nodes` keep the one allocation that the span is in, and the copy has room for it.
        unsafe { source.copy_to_nonoverlapping(target, span.len()) };
        Ok((memory, (span.start, copy)))
    };
    let copies = spans.into_iter().map(copy).collect::<Result<HashMap<_, _>>>()?;

    let mut made = HashMap::<*const Node, Arc<Node>>::new();
    for (node, args) in &nodes {
        let (dtype, shape) = (node.dtype, node.shape.clone());
        let new = match (node.value.get(), borrowed(node).and_then(|it| copies.get(&it.0))) {
            (Some(raw), Some((start, copy))) => {
                let address = copy.address.wrapping_add(raw.address.wrapping_sub(*start));
                let memory = Memory::new(copy.memory.clone(), false);
                Some(Node::given(dtype, shape, Raw { address, memory, ..raw.clone() }, 0))
            }
            (Some(_), None) => Some(node.clone()),
            (None, _) => (args.as_ref())
                .and_then(|args| args.iter().map(|arg| made.get(&key(arg)).cloned()).collect())
                .map(|args| Node::new(node.op.clone(), dtype, shape, args)),
        };
        made.extend(new.map(|new| (Arc::as_ptr(node), new)));
    }
    Ok(arrays.iter().map(|array| made.get(&key(&array.node)).cloned().map(Array::of)).collect())
}

/// Whether these arrays are in such memory, or are still to be computed from some.
pub fn reads(arrays: &[Array], is_borrowed: impl Fn(&Memory) -> bool) -> bool {
    let is_in = |node: &Node| node.value.get().is_some_and(|raw| is_borrowed(&raw.memory));
    operands_first(arrays).iter().any(|(node, _)| is_in(node))
}

fn resolved(node: &Arc<Node>) -> &Arc<Node> {
    node.resolved.get().unwrap_or(node)
}

fn key(node: &Arc<Node>) -> *const Node {
    Arc::as_ptr(resolved(node))
}

/// Each node once, with its arguments if it has them.
pub(crate) fn operands_first(arrays: &[Array]) -> Vec<(Arc<Node>, Option<Args>)> {
    let (mut nodes, mut seen) = (Vec::new(), std::collections::HashSet::new());
    let mut stack: Vec<_> = arrays.iter().map(|it| (resolved(&it.node).clone(), None)).collect();
    while let Some((node, visited)) = stack.pop() {
        if let Some(args) = visited {
            nodes.push((node, args));
        } else if seen.insert(Arc::as_ptr(&node)) {
            let args = node.args();
            stack.push((node, Some(args.clone())));
            stack.extend(args.iter().flatten().map(|arg| (resolved(arg).clone(), None)));
        }
    }
    nodes
}
