//! What Kimi would load in a directory, read from its files alone. No value that could be a secret is collected.

mod collector;
mod item;
mod plugins;
mod scanner;
mod sessions;

pub use self::collector::{Inventory, list_plugins};
pub use self::item::{InventoryItem, JobHandling};
pub use self::sessions::SessionSummary;
