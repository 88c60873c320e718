//! Records the writes of a job's processes, of which a listener reports each before it happens.

mod hard_links;
mod operation;
mod other_writers;
mod recorder;

pub use self::operation::{ExemptDirectories, WriteOperation};
pub use self::recorder::{WriteRecorder, WriterState};
