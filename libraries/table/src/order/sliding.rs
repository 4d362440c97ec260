//! Any monoid over each frame. Items are combined in order, and only with others of the frame.
//!
//! | Frames | Means | Cost of a row |
//! |---|---|---|
//! | start with their partition | a scan that starts afresh there | constant |
//! | are a few neighbouring rows | an unrolled loop over them | their width |
//! | any others | a segment tree | the logarithm of the widest |
//! | others than the first, with `twins` | a loop over each | their width |

use spelter::ir::Builder;
use spelter::{Fragment, Scalar, Sources};

use super::frames::{Frames, Shape};
use super::window::Window;
use crate::Result;
use crate::plan::Custom;
use crate::series::Series;

/// Up to this width a loop is quicker than a tree.
const NEAR_ROWS: i64 = 48;

pub struct Combiner {
    combine: Series,
    identity: Series,
    commutes: bool,
}

impl Combiner {
    fn commuting(combine: &'static str, identity: String) -> Combiner {
        let (combine, identity) = (Series::definition(combine), Series::definition(identity));
        Combiner { combine, identity, commutes: true }
    }

    pub fn sum(scalar: Scalar) -> Combiner {
        Combiner::commuting("|a, b| a + b", format!("{scalar}(0)"))
    }

    /// On `i64`, or on floats with NaN above all numbers.
    pub fn extreme(float: Option<Scalar>, is_max: bool) -> Combiner {
        let (combine, identity) = match (float, is_max) {
            (None, false) => ("|a, b| min(a, b)", format!("{}L", i64::MAX)),
            (None, true) => ("|a, b| max(a, b)", format!("{}L", i64::MIN)),
            (Some(ty), false) => {
                ("|a, b| select(b < a | isnan(a), b, a)", format!("{ty}(0.0 / 0.0)"))
            }
            (Some(ty), true) => {
                ("|a, b| select(b > a | isnan(b), b, a)", format!("{ty}(-1.0 / 0.0)"))
            }
        };
        Combiner::commuting(combine, identity)
    }

    /// Its items are structs, even if the monoid's are scalars.
    pub fn custom(custom: &Custom) -> Result<Combiner> {
        let (combine, identity) = (text_of(&custom.combine)?, text_of(&custom.identity)?);
        let identity = identity.trim_start_matches('|');
        let (combine, identity) = match custom.combine.result_type().as_scalar() {
            Some(_) => (format!("|a, b| {{({combine})(a.$0, b.$0)}}"), format!("{{({identity})}}")),
            None => (combine, format!("({identity})")),
        };
        let (combine, identity) = (Series::definition(combine), Series::definition(identity));
        Ok(Combiner { combine, identity, commutes: custom.commutes })
    }

    /// The identity stands in for the items that are not live.
    pub fn items(&self, values: &Series, live: &Option<Series>) -> Series {
        let text = "select(live(i), values(i), identity)";
        live.as_ref().map_or_else(
            || values.clone(),
            |live| series!(text, live, values, identity = self.identity),
        )
    }

    /// The fold of each frame. With `twins`, an item is left out if the place that they name for
    /// it is in the frame too.
    pub fn over(
        &self,
        window: &Window,
        frames: &Frames,
        items: &Series,
        twins: &Option<Series>,
    ) -> Result<Series> {
        let (Combiner { combine, identity, commutes }, Frames { from, to, .. }) = (self, frames);
        let (rows, settings) = (window.rows, window.settings);
        match (frames.shape, twins) {
            (_, Some(twins)) => {
                let text = format!(
                    "let first = from(i);
                    result(for(rangeiter(first, to(i), 1L),
                        @(commutes: {commutes}) merger[?, combine, identity],
                        |b, n, j| merge(b, select(twins(j) < first, items(j), identity))))"
                );
                let items = items.stored(rows, settings)?;
                series!(text, from, to, twins, items, combine, identity).stored(rows, settings)
            }
            (Shape::Running, _) => {
                let text = "scan(map(rangeiter(0L, rows, 1L), |i| {restarts(i), items(i)}),
                    merger[?, |a, b| {a.$0 | b.$0, if(b.$0, b.$1, combine(a.$1, b.$1))}, {false, identity}])";
                let restarts = window.arrangement.starts_group();
                let running =
                    code!(text, rows, restarts, items, combine, identity).vector(settings)?;
                if !frames.may_be_empty {
                    return Ok(series!("running(to(i) - 1L).$1", running, to));
                }
                let text = "if(to(i) > from(i), running(to(i) - 1L).$1, identity)";
                Ok(series!(text, running, from, to, identity))
            }
            (Shape::Near { first, last }, _) if last - first < NEAR_ROWS => {
                // With a margin at both ends, lanes need no masks to read their neighbours.
                let width = (last - first + 1).max(0);
                let text = "if(i + first >= 0L & i + first < rows, items(i + first), identity)";
                let shifted = series!(text, first, rows, items, identity);
                let shifted = shifted.stored(rows + width as usize, settings)?;
                let steps =
                    (0..width).map(|step| format!("let all = combine(all, item({step}L)); "));
                let text = format!(
                    "let low = from(i) - i - first;
                    let high = to(i) - i - first;
                    let item = |step| select(low <= step & step < high, shifted(i + step), identity);
                    let all = identity; {} all",
                    steps.collect::<String>()
                );
                Ok(series!(text, from, to, first, shifted, combine, identity))
            }
            _ => self.by_tree(window, frames, items),
        }
    }

    /// Each level has the folds of pairs of the one below. A frame takes at most one node from each
    /// of its ends on each level, and leaves the rest to the next.
    fn by_tree(&self, window: &Window, frames: &Frames, items: &Series) -> Result<Series> {
        let (Combiner { combine, identity, .. }, Frames { from, to, .. }) = (self, frames);
        let (rows, settings) = (window.rows, window.settings);
        let widest = frames.width().extremes(&None, rows, settings)?.map_or(0, |it| it.1);
        let mut climb = series!("{from(i), to(i), identity, identity}", from, to, identity);
        let mut nodes = items.clone();
        for height in (0..).take_while(|height| widest >> height > 0) {
            let level = nodes.stored(rows >> height, settings)?;
            let text = "let below = climb(i);
                let low = below.$0;
                let high = below.$1;
                {low + 1L >> 1L, high >> 1L,
                    if(low < high & (low & 1L) == 1L, combine(below.$2, level(low)), below.$2),
                    if(low < high & (high & 1L) == 1L, combine(level(high - 1L), below.$3), below.$3)}";
            climb = series!(text, climb, level, combine);
            nodes = series!("combine(level(2L * i), level(2L * i + 1L))", level, combine);
        }
        series!("let top = climb(i); combine(top.$2, top.$3)", climb, combine)
            .stored(rows, settings)
    }
}

fn text_of(fragment: &Fragment) -> Result<String> {
    // A fault is shown in its own line, whose comment may say what it stands for.
    if let Some(text) = fragment.text().filter(|it| !fragment.is_total() && it.starts_with('|')) {
        return Ok(format!("{text}\n"));
    }
    let mut b = Builder::default();
    let params = fragment.signature().map(|(name, ty)| b.param(name, ty.clone()));
    let params = params.collect::<Result<Vec<_>, _>>()?;
    let result = fragment.copy_into(&mut b, &params, &mut Sources::default())?;
    Ok(b.finish(result)?.to_string())
}
