//! What a model's tokens cost, in any one currency.

use serde::Deserialize;

const TOKENS_PER_PRICE: f64 = 1e6;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelPrices {
    input: TokenPrice,
    /// Defaults to `input`.
    cached_input: Option<TokenPrice>,
    output: TokenPrice,
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct TokenPrice(f64);

impl TryFrom<f64> for TokenPrice {
    type Error = String;

    fn try_from(price: f64) -> Result<Self, String> {
        let is_valid = price.is_finite() && price >= 0.0;
        is_valid.then_some(Self(price)).ok_or_else(|| format!("a price must be a number of at least 0, not {price}"))
    }
}

impl ModelPrices {
    pub fn compute_cost(&self, input_tokens: u64, cached_tokens: u64, output_tokens: u64) -> f64 {
        let cached_price = self.cached_input.unwrap_or(self.input);
        let amounts = [(self.input, input_tokens), (cached_price, cached_tokens), (self.output, output_tokens)];
        amounts.iter().map(|(price, token_count)| price.0 * *token_count as f64).sum::<f64>() / TOKENS_PER_PRICE
    }
}
