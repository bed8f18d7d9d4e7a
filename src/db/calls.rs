//! Statements that call the write functions, with their arguments by name.

use std::borrow::Cow;
use std::error::Error;

use bytes::BytesMut;
use postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::{Param, Session};
use crate::Result;

/// A function in the database.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Function {
    pub(super) name: &'static str,
    /// One that does the work of several calls at once. A function that takes arrays needs one, to
    /// share a statement.
    pub(super) for_many: Option<&'static str>,
}

impl From<&'static str> for Function {
    fn from(name: &'static str) -> Self {
        let for_many = None;
        Self { name, for_many }
    }
}

/// One argument. Any may be NULL.
#[derive(Debug)]
pub(crate) enum Value<'a> {
    Text(Option<Cow<'a, str>>),
    Jsonb(String),
    Bytes(Option<&'a [u8]>),
    Bigint(Option<i64>),
    Integer(i32),
    Boolean(bool),
}

macro_rules! conversions {
    ($($kind:ty => $convert:expr,)*) => {$(
        impl<'a> From<$kind> for Value<'a> {
            fn from(value: $kind) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions! {
    Option<Cow<'a, str>> => Self::Text,
    Option<&'a str> => |text: Option<&'a str>| Self::Text(text.map(Cow::Borrowed)),
    &'a str => |text| Self::Text(Some(Cow::Borrowed(text))),
    &'a String => |text: &'a String| Self::Text(Some(Cow::Borrowed(text))),
    Option<&'a [u8]> => Self::Bytes,
    Option<i64> => Self::Bigint,
    i64 => |number| Self::Bigint(Some(number)),
    i32 => Self::Integer,
    bool => Self::Boolean,
}

impl Value<'_> {
    fn sql(&self) -> (&(dyn ToSql + Sync), Type, Type) {
        match self {
            Self::Text(it) => (it, Type::TEXT, Type::TEXT_ARRAY),
            Self::Jsonb(_) => (self, Type::JSONB, Type::JSONB_ARRAY),
            Self::Bytes(it) => (it, Type::BYTEA, Type::BYTEA_ARRAY),
            Self::Bigint(it) => (it, Type::INT8, Type::INT8_ARRAY),
            Self::Integer(it) => (it, Type::INT4, Type::INT4_ARRAY),
            Self::Boolean(it) => (it, Type::BOOL, Type::BOOL_ARRAY),
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> std::result::Result<IsNull, Box<dyn Error + Sync + Send>> {
        let Self::Jsonb(text) = self else {
            return self.sql().0.to_sql_checked(kind, out);
        };
        // JSONB travels as a version number and text.
        out.extend_from_slice(&[1]);
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

/// One call of a function. All calls of one function name the same arguments in the same order.
pub(crate) struct Arguments<'a> {
    function: Function,
    scalars: Vec<(&'static str, Value<'a>)>,
    arrays: Vec<(&'static str, Type, Vec<Value<'a>>)>,
}

impl<'a> Arguments<'a> {
    pub(crate) fn of(function: impl Into<Function>) -> Self {
        Self {
            function: function.into(),
            scalars: Vec::with_capacity(40),
            arrays: Vec::new(),
        }
    }

    pub(crate) fn with(&mut self, name: &'static str, value: impl Into<Value<'a>>) -> &mut Self {
        self.scalars.push((name, value.into()));
        self
    }

    /// Where calls share a statement, each one's arrays must have one length.
    pub(crate) fn array<T: Into<Value<'a>> + Default>(
        &mut self,
        name: &'static str,
        items: impl IntoIterator<Item = T>,
    ) -> &mut Self {
        let (_, _, kind) = T::default().into().sql();
        let items = items.into_iter().map(Into::into).collect();
        self.arrays.push((name, kind, items));
        self
    }
}

/// A statement's parameter.
enum Parameter<'a> {
    One(&'a (dyn ToSql + Sync)),
    Many(Vec<&'a Value<'a>>),
    Numbers(Vec<i32>),
}

/// A `SELECT` of function calls, as it is being written.
struct Select<'a> {
    sql: String,
    parameters: Vec<(Parameter<'a>, Type)>,
}

impl<'a> Select<'a> {
    /// `SELECT function(name => $1, …)`.
    fn of(call: &'a Arguments) -> Self {
        let mut select = Self {
            sql: String::with_capacity(1024),
            parameters: Vec::with_capacity(64),
        };
        select.sql.extend(["SELECT ", call.function.name, "("]);
        for (name, value) in &call.scalars {
            let (value, kind, _) = value.sql();
            select.pass(name, Parameter::One(value), kind, ",");
        }
        for (name, kind, items) in &call.arrays {
            select.pass_array(name, items.iter(), kind.clone(), ",");
        }
        select.sql.pop();
        select.sql.push(')');
        select
    }

    /// `name=>$number`, and what follows. Formatting would take a tenth of a small save's time here.
    fn pass(&mut self, name: &str, parameter: Parameter<'a>, kind: Type, then: &str) {
        self.parameters.push((parameter, kind));
        let mut number = itoa::Buffer::new();
        let number = number.format(self.parameters.len());
        self.sql.extend([name, "=>$", number, then]);
    }

    fn pass_array(
        &mut self,
        name: &str,
        items: impl Iterator<Item = &'a Value<'a>>,
        kind: Type,
        then: &str,
    ) {
        self.pass(name, Parameter::Many(items.collect()), kind, then);
    }

    /// Passes each scalar argument of `calls` as an array.
    fn pass_scalars(&mut self, calls: &'a [Arguments], then: &str) {
        for (nth, (name, value)) in calls[0].scalars.iter().enumerate() {
            let values = calls.iter().map(|call| &call.scalars[nth].1);
            self.pass_array(name, values, value.sql().2, then);
        }
    }

    /// Adds a column: an array of the results of several calls of one function.
    fn add_each(&mut self, calls: &'a [Arguments]) {
        let function = calls[0].function;
        let Some(for_many) = function.for_many else {
            self.sql.extend([",ARRAY(SELECT ", function.name, "("]);
            self.pass_scalars(calls, "[i],");
            self.sql.pop();
            let last = self.parameters.len();
            let rows = format!(") FROM generate_series(1,cardinality(${last})) AS i)");
            return self.sql.push_str(&rows);
        };
        self.sql.extend([",", for_many, "("]);
        self.pass_scalars(calls, ",");
        for (nth, (name, kind, _)) in calls[0].arrays.iter().enumerate() {
            let items = calls.iter().flat_map(|call| &call.arrays[nth].2);
            self.pass_array(name, items, kind.clone(), ",");
        }
        let owners = (calls.iter().zip(1..))
            .flat_map(|(call, nth)| std::iter::repeat_n(nth, call.arrays[0].2.len()));
        let owners = Parameter::Numbers(owners.collect());
        self.pass("owners", owners, Type::INT4_ARRAY, ")");
    }

    fn send(&self, session: &mut Session) -> Result<postgres::Row> {
        let params = self.parameters.iter().map(|(parameter, kind)| -> Param {
            match parameter {
                Parameter::One(value) => (*value, kind.clone()),
                Parameter::Many(items) => (items, kind.clone()),
                Parameter::Numbers(numbers) => (numbers, kind.clone()),
            }
        });
        Ok(session.write(&self.sql, &Vec::from_iter(params))?.remove(0))
    }
}

/// Makes one call. Citus sends a statement of this form whole to the thread's worker.
pub(crate) fn one(session: &mut Session, call: &Arguments) -> Result<postgres::Row> {
    Select::of(call).send(session)
}

/// Makes any number of calls of one function in one statement, and returns what each gave.
pub(super) fn each(session: &mut Session, calls: &[Arguments]) -> Result<Vec<bool>> {
    match calls {
        [] => Ok(Vec::new()),
        [call] => Ok(vec![one(session, call)?.get(0)]),
        _ => {
            let mut select = Select {
                sql: "SELECT NULL".to_owned(),
                parameters: Vec::new(),
            };
            select.add_each(calls);
            Ok(select.send(session)?.get(1))
        }
    }
}

/// Makes the call `first` and then `calls`, which are grouped by function, in one statement.
/// Returns the text that each of `calls` gave.
pub(super) fn many(
    session: &mut Session,
    first: &Arguments,
    calls: &[Arguments],
) -> Result<Vec<Option<String>>> {
    let mut select = Select::of(first);
    for group in calls.chunk_by(|a, b| a.function == b.function) {
        select.add_each(group);
    }
    let row = select.send(session)?;
    let answers = (1..row.len()).flat_map(|column| row.get::<_, Vec<Option<String>>>(column));
    Ok(answers.collect())
}
