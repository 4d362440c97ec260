//! Terms and operations as data, so that another process of the same version can run them.
//!
//! Their types derive `serde`'s traits, and what cannot is here. What cannot be sent at all fails to
//! serialize, with the reason as its error.
//!
//! | Module | Job |
//! |---|---|
//! | `origin` | Precompiled functions, as the calls that made them |
//! | `terms` | Terms, with their shared parts once |
//! | `foreign` | The types of other crates |

pub(crate) mod foreign;
mod origin;
mod terms;

pub(crate) use origin::{Maker, Origin};

/// Why something cannot be sent, if it cannot.
pub(crate) fn refusal(value: &impl serde::Serialize) -> Option<String> {
    serde_json::to_writer(std::io::sink(), value).err().map(|why| why.to_string())
}
