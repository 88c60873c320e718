//! Parses enums of the lower layers, which do not depend on clap.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantArray;

pub fn create_enum_parser<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Into<&'static str> + Copy + Send + Sync,
{
    let find_variant =
        |name: String| T::VARIANTS.iter().copied().find(|&variant| variant.into() == name).ok_or("unknown value");
    PossibleValuesParser::new(T::VARIANTS.iter().map(|&variant| variant.into())).try_map(find_variant)
}
