//! A statement's parameters, whose SQL types follow from their Rust types.
//!
//! The types are sent with the statement. Asking the server for them would take a round trip more.

use postgres::types::{ToSql, Type};

/// An array of [`Param`](super::Param)s, for `$1` and so on. It borrows each value, and names each
/// expression twice, so give it none that has an effect.
macro_rules! params {
    ($($value:expr),* $(,)?) => {
        [$((&$value as &(dyn postgres::types::ToSql + Sync), $crate::db::sql_type(&$value))),*]
    };
}
pub(crate) use params;

/// The SQL type that a value is sent as.
pub(crate) fn sql_type<T: ToSql>(_: &T) -> Type {
    static TYPES: [Type; 9] = [
        Type::TEXT,
        Type::INT8,
        Type::INT4,
        Type::BOOL,
        Type::BYTEA,
        Type::TEXT_ARRAY,
        Type::INT8_ARRAY,
        Type::BOOL_ARRAY,
        Type::BYTEA_ARRAY,
    ];
    let found = TYPES.iter().find(|kind| T::accepts(kind));
    found.expect("every parameter's type is listed").clone()
}
