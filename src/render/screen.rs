//! The capabilities of the output device.

use std::path::{Path, PathBuf};

use console::{Style, Term};

pub struct Screen {
    /// `None` if the output is not a terminal.
    pub width: Option<usize>,
    pub use_color: bool,
    /// Paths are shown relative to this directory.
    pub cwd: PathBuf,
}

impl Screen {
    pub fn for_stdout(cwd: &Path) -> Self {
        let terminal = Term::stdout();
        let width = terminal.is_term().then(|| usize::from(terminal.size().1));
        Self { width, use_color: console::colors_enabled(), cwd: cwd.to_owned() }
    }

    pub fn for_plain_text(cwd: &Path) -> Self {
        Self { width: None, use_color: false, cwd: cwd.to_owned() }
    }

    pub fn create_style(&self) -> Style {
        Style::new().force_styling(self.use_color)
    }
}
