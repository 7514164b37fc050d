//! Finds where branches will conflict. `docs/prediction.md` has the method and its accuracy.
//!
//! Nothing here writes to a repository or fetches anything.

mod changes;
mod diff;
mod exact;
mod folders;
pub mod live;
mod meeting;
mod predict;
mod ranges;
mod renames;
mod scratch;
mod summarise;

pub use self::exact::{exact, their_lines};
pub use self::meeting::{Kind, Meeting};
pub use self::predict::predict;
pub use self::summarise::{Cache, summarise, summarise_base, summarise_commit};
