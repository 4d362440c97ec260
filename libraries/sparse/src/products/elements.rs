//! The vector of a product, stored as the loops over entries read it.

use spelter::{Literal, Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use super::Dense;
use crate::{Result, Values};

const HUGE_PAGE: usize = 2 << 20;

/// The values, and if the vector has gaps, whether each is there. All may be worked out.
pub(super) struct Elements(Vec<Values>);

/// The same as functions of an index, with no check. The loops pass only the indices of entries.
pub(super) struct Lookups {
    pub value: Series,
    pub is_there: Option<Series>,
}

/// Room for some copies of the elements in another order.
pub(super) struct Reordering<'a> {
    elements: &'a Elements,
    /// Stored `i32`: the element that each index stands for.
    order: &'a Series,
    rooms: Vec<Room>,
    /// From one copy to the next, so that no two share a cache line.
    stride: usize,
}

/// What stands for values that nothing reads.
pub(super) fn unread(values: &Values) -> Values {
    Values::Same(Literal::from_bits(values.scalar(), 0))
}

impl Elements {
    pub fn of(x: &Dense, is_read: bool) -> Elements {
        let values = match &x.values {
            own if !is_read => unread(own),
            // A user's function must not be run for an element that is not there.
            Values::Formula(_, scalar) => {
                x.filled(x.filler.unwrap_or(Literal::from_bits(*scalar, 0)))
            }
            own => own.clone(),
        };
        let flags = x.present.iter().map(|present| Values::Formula(present.clone(), Scalar::Bool));
        Elements(std::iter::once(values).chain(flags).collect())
    }

    pub fn in_order(&self, len: usize, settings: &Settings) -> Result<Lookups> {
        self.lookups(|_, values| values.stored(len, settings))
    }

    /// Large rooms are whole huge pages, as reads at random would outrun the cache of addresses.
    pub fn reordering<'a>(
        &'a self,
        order: &'a Series,
        copies: usize,
        settings: &Settings,
    ) -> Result<Reordering<'a>> {
        let (stride, job) = (order.len().next_multiple_of(64), Job::new(settings));
        let room = |values: &Values| {
            let size = values.scalar().bytes();
            let bytes = if matches!(values, Values::Same(_)) { 0 } else { copies * stride * size };
            let bytes =
                if bytes < HUGE_PAGE / 8 { bytes } else { bytes.next_multiple_of(HUGE_PAGE) };
            Room::new(values.scalar(), bytes / size, &job)
        };
        Ok(Reordering {
            elements: self,
            order,
            rooms: self.0.iter().map(room).collect::<Result<_>>()?,
            stride,
        })
    }

    fn lookups(&self, store: impl Fn(usize, &Values) -> Result<Series>) -> Result<Lookups> {
        let mut each = self.0.iter().enumerate().map(|(number, values)| match values {
            Values::Same(_) => Ok(values.at()),
            // SAFETY: see `Lookups`.
            _ => store(number, values).map(|stored| unsafe { Values::Stored(stored).trusted_at() }),
        });
        Ok(Lookups {
            value: each.next().expect("there are values")?,
            is_there: each.next().transpose()?,
        })
    }
}

impl Reordering<'_> {
    /// # Safety
    /// Nothing else uses this copy while it is made.
    pub unsafe fn make(&self, copy: usize, settings: &Settings) -> Result<Lookups> {
        self.elements.lookups(|number, values| {
            let room = self.rooms[number].slice(copy * self.stride, self.order.len());
            // SAFETY: by this function's contract. The order is read up to its length, and names
            // only elements that there are.
            unsafe {
                let (own, listed) = (values.trusted_at(), self.order.trusted());
                room.fill(&series!("own(i64(lookup(listed, i)))", own, listed), settings)?;
                Ok(room.finish())
            }
        })
    }
}
