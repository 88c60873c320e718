//! Token counts, as the job document shows them.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenUsage {
    /// Input tokens that were not read from the provider's cache.
    pub input: u64,
    pub cached_input: u64,
    pub output: u64,
}

impl TokenUsage {
    pub fn get_total(self) -> u64 {
        self.input.saturating_add(self.cached_input).saturating_add(self.output)
    }

    fn combine_counts(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            input: operation(self.input, other.input),
            cached_input: operation(self.cached_input, other.cached_input),
            output: operation(self.output, other.output),
        }
    }
}

impl Add for TokenUsage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine_counts(other, u64::saturating_add)
    }
}

impl AddAssign for TokenUsage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for TokenUsage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine_counts(other, u64::saturating_sub)
    }
}

impl Sum for TokenUsage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), Add::add)
    }
}
