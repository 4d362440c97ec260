//! The cheapest way to put parentheses in a product of matrices, for the libraries that multiply.
//!
//! Each has its own idea of what one product costs. The time grows with the cube of the factors.

use std::ops::Range;

/// The best order for each run of a product's factors.
///
/// ```
/// // Two matrices of 100 x 100, and then a vector.
/// let order = spelter::ChainOrder::new(&[100, 100, 100, 1], |[m, k, n]| (m * k * n) as f64);
/// assert_eq!((order.cut(&(0..3)), order.cost()), (1, 20_000.0));
/// ```
pub struct ChainOrder {
    /// For the factors from `first` to `last`: the cost, and where the right part starts.
    best: Vec<Vec<(f64, usize)>>,
}

impl ChainOrder {
    /// Factor `i` has `sides[i]` rows and `sides[i + 1]` columns. `cost([m, k, n])` is that of
    /// multiplying `m` by `k` elements with `k` by `n`.
    ///
    /// # Panics
    /// If there is no factor.
    pub fn new(sides: &[usize], cost: impl Fn([usize; 3]) -> f64) -> ChainOrder {
        assert!(sides.len() > 1, "a product has a factor");
        let count = sides.len() - 1;
        let mut best = vec![vec![(0.0, 0); count]; count];
        for first in (0..count).rev() {
            for last in first + 1..count {
                let costed = (first + 1..=last).map(|cut| {
                    let own = cost([sides[first], sides[cut], sides[last + 1]]);
                    (best[first][cut - 1].0 + best[cut][last].0 + own, cut)
                });
                let cheapest = costed.min_by(|a, b| a.0.total_cmp(&b.0));
                best[first][last] = cheapest.expect("there is a place to cut");
            }
        }
        ChainOrder { best }
    }

    /// That of the whole product.
    pub fn cost(&self) -> f64 {
        self.best[0][self.best.len() - 1].0
    }

    /// The first factor of the right part of these, which are two or more.
    pub fn cut(&self, factors: &Range<usize>) -> usize {
        self.best[factors.start][factors.end - 1].1
    }
}
