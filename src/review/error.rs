//! The error of preparing a review.

use crate::error::Error;

#[derive(Debug)]
pub enum PrepareError {
    /// The change exceeds a limit on files, bytes or batches. Retrying the same request cannot succeed.
    ChangeTooLarge(Error),
    /// An invalid request, or a git or file system error.
    Other(Error),
}

impl From<Error> for PrepareError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<PrepareError> for Error {
    fn from((PrepareError::ChangeTooLarge(error) | PrepareError::Other(error)): PrepareError) -> Self {
        error
    }
}
