//! Statements that call the write functions, with their arguments by name.

use std::borrow::Cow;
use std::error::Error;

use bytes::BytesMut;
use postgres::types::{IsNull, ToSql, Type, to_sql_checked};

use super::{Param, Session};
use crate::Result;

pub(super) const SAVE: &str = "neograph_pg_save_v2";

/// One argument. Any may be NULL.
#[derive(Debug)]
pub(super) enum Value<'a> {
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
pub(super) struct Arguments<'a> {
    function: &'static str,
    scalars: Vec<(&'static str, Value<'a>)>,
    arrays: Vec<(&'static str, Type, Vec<Value<'a>>)>,
}

impl<'a> Arguments<'a> {
    pub(super) fn of(function: &'static str) -> Self {
        Self {
            function,
            scalars: Vec::with_capacity(32),
            arrays: Vec::new(),
        }
    }

    pub(super) fn with(&mut self, name: &'static str, value: impl Into<Value<'a>>) -> &mut Self {
        self.scalars.push((name, value.into()));
        self
    }

    /// Where calls share a statement, the arrays of each must have one length.
    pub(super) fn array<T: Into<Value<'a>> + Default>(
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

/// A parameter: one value, or an array.
enum Parameter<'a> {
    One(&'a (dyn ToSql + Sync)),
    Many(Vec<&'a Value<'a>>),
}

#[derive(Default)]
struct Statement<'a> {
    sql: String,
    parameters: Vec<(Parameter<'a>, Type)>,
}

impl<'a> Statement<'a> {
    /// Adds a parameter, and returns its number.
    fn add(&mut self, parameter: Parameter<'a>, kind: Type) -> usize {
        self.parameters.push((parameter, kind));
        self.parameters.len()
    }

    fn add_array(&mut self, items: impl Iterator<Item = &'a Value<'a>>, kind: Type) -> usize {
        self.add(Parameter::Many(items.collect()), kind)
    }

    /// `name=>$number`, and what follows. Formatting would take a tenth of a small save's time here.
    fn name(&mut self, name: &str, number: usize, then: &str) {
        self.sql
            .extend([name, "=>$", itoa::Buffer::new().format(number), then]);
    }

    /// `function(name => $1, …)`.
    fn one(&mut self, call: &'a Arguments) {
        self.sql.extend([call.function, "("]);
        for (name, value) in &call.scalars {
            let (value, kind, _) = value.sql();
            let number = self.add(Parameter::One(value), kind);
            self.name(name, number, ",");
        }
        for (name, kind, items) in &call.arrays {
            let number = self.add_array(items.iter(), kind.clone());
            self.name(name, number, ",");
        }
        self.sql.pop();
        self.sql.push(')');
    }

    /// An array of the results of several calls of one function. Each scalar argument goes as an
    /// array, and each array as a stretch of a longer one, from `starts[i] + 1` to `starts[i + 1]`.
    fn many(&mut self, calls: &'a [Arguments], starts: &'a Vec<i32>) {
        let ends = self.add(Parameter::One(starts), Type::INT4_ARRAY);
        let function = calls[0].function;
        // Saves have a function that takes the arrays whole.
        let (open, item, stretch, close) = match function {
            SAVE => (
                format!("neograph_pg_save_many_v2(starts=>${ends},"),
                ",",
                ",".to_owned(),
                ")".to_owned(),
            ),
            _ => (
                format!("ARRAY(SELECT {function}("),
                "[i],",
                format!("[${ends}[i]+1:${ends}[i+1]],"),
                format!(") FROM generate_series(1,cardinality(${ends})-1) AS i)"),
            ),
        };
        self.sql.push_str(&open);
        for (nth, (name, value)) in calls[0].scalars.iter().enumerate() {
            let values = calls.iter().map(|call| &call.scalars[nth].1);
            let number = self.add_array(values, value.sql().2);
            self.name(name, number, item);
        }
        for (nth, (name, kind, _)) in calls[0].arrays.iter().enumerate() {
            let items = calls.iter().flat_map(|call| &call.arrays[nth].2);
            let number = self.add_array(items, kind.clone());
            self.name(name, number, &stretch);
        }
        self.sql.pop();
        self.sql.push_str(&close);
    }

    fn send(&self, session: &mut Session) -> Result<postgres::Row> {
        let params = self.parameters.iter().map(|(parameter, kind)| -> Param {
            match parameter {
                Parameter::One(value) => (*value, kind.clone()),
                Parameter::Many(items) => (items, kind.clone()),
            }
        });
        session.write(&self.sql, &Vec::from_iter(params))
    }
}

/// Makes one call. Citus sends a statement of this form whole to the thread's worker.
pub(super) fn one(session: &mut Session, call: &Arguments) -> Result<postgres::Row> {
    let mut statement = Statement::default();
    statement.sql.push_str("SELECT ");
    statement.one(call);
    statement.send(session)
}

/// Makes the call `first` and then `calls`, which are grouped by function, in one statement.
/// Returns the text that each of `calls` gave.
pub(super) fn many(
    session: &mut Session,
    first: &Arguments,
    calls: &[Arguments],
) -> Result<Vec<Option<String>>> {
    let starts = |group: &[Arguments]| {
        let lengths = group
            .iter()
            .map(|call| call.arrays.first().map_or(0, |it| it.2.len()));
        lengths.fold(vec![0], |mut starts, length| {
            starts.push(starts[starts.len() - 1] + length as i32);
            starts
        })
    };
    let groups = calls.chunk_by(|a, b| a.function == b.function);
    let groups = Vec::from_iter(groups.map(|group| (group, starts(group))));
    let mut statement = Statement::default();
    statement.sql.push_str("SELECT ");
    statement.one(first);
    for (group, starts) in &groups {
        statement.sql.push(',');
        statement.many(group, starts);
    }
    let row = statement.send(session)?;
    let answers = (1..row.len()).flat_map(|column| row.get::<_, Vec<Option<String>>>(column));
    Ok(answers.collect())
}
