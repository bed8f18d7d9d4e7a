//! Conditions on the members of a value, such as `{"kind": "diet", "score": {"$gte": 3}}`.
//!
//! They are tested here and not by the server, which cannot read an encrypted value.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, from_str};

use super::{Json, at, contains};
use crate::format::limits::check_value;
use crate::{Error, Result};

/// For each operator, how a member may compare with the operand. `None` is a member of another type.
const OPERATORS: [(&str, &[Option<Ordering>]); 6] = [
    ("$eq", EQUAL),
    ("$ne", &[Some(Less), Some(Greater), None]),
    ("$gt", &[Some(Greater)]),
    ("$gte", &[Some(Greater), Some(Equal)]),
    ("$lt", &[Some(Less)]),
    ("$lte", &[Some(Less), Some(Equal)]),
];
const EQUAL: &[Option<Ordering>] = &[Some(Equal)];

enum Test {
    Compares(&'static [Option<Ordering>], Value),
    /// The member contains this array, or this empty object.
    Contains(String),
}

/// The tests that a value must pass, each with the path of the member that it concerns.
pub(crate) struct Filter(Vec<(Vec<String>, Test)>);

impl Filter {
    pub(crate) fn new(filter: &Json) -> Result<Self> {
        check_value("the filter", filter)?;
        let (mut tests, mut unread) = (Vec::new(), vec![(Vec::new(), filter.as_str())]);
        while let Some((path, text)) = unread.pop() {
            let members: BTreeMap<String, &RawValue> = match from_str(text) {
                Ok(members) => members,
                Err(_) => {
                    let equals = |operand| Test::Compares(EQUAL, operand);
                    let test = contains::scalar(text).map(equals);
                    tests.push((path, test.unwrap_or(Test::Contains(text.to_owned()))));
                    continue;
                }
            };
            if members.is_empty() && !path.is_empty() {
                tests.push((path.clone(), Test::Contains(text.to_owned())));
            }
            for (name, member) in members {
                // A member whose own name starts with `$` is written with two.
                let name = match name.strip_prefix('$') {
                    Some(rest) if !rest.starts_with('$') => {
                        tests.push((path.clone(), comparison(&name, member.get())?));
                        continue;
                    }
                    rest => rest.unwrap_or(&name).to_owned(),
                };
                unread.push(([&path[..], &[name]].concat(), member.get()));
            }
        }
        Ok(Self(tests))
    }

    /// A value that lacks a member fails every test of that member.
    pub(crate) fn matches(&self, value: &Json) -> bool {
        self.0.iter().all(|(path, test)| {
            let member = (path.iter()).try_fold(value.as_str(), |json, name| at(json, &[name]));
            member.is_some_and(|member| match test {
                Test::Compares(accepted, operand) => accepted.contains(&compare(member, operand)),
                Test::Contains(part) => contains::contains(member, part),
            })
        })
    }
}

fn comparison(operator: &str, operand: &str) -> Result<Test> {
    let Some((_, accepted)) = OPERATORS.iter().find(|(name, _)| *name == operator) else {
        return Err(Error::invalid(format!(
            "the filter has the operator {operator:?}, and only $eq, $ne, $gt, $gte, $lt and $lte exist"
        )));
    };
    let refusal = || format!("the filter's {operator} cannot take an array or an object");
    let operand = contains::scalar(operand).ok_or_else(|| Error::invalid(refusal()))?;
    Ok(Test::Compares(accepted, operand))
}

/// Whole numbers are compared exactly, since doubles cannot tell large ones apart.
fn compare(member: &str, operand: &Value) -> Option<Ordering> {
    match (&contains::scalar(member)?, operand) {
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64()?.partial_cmp(&b.as_f64()?),
        },
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (a, b) => (a == b).then_some(Equal),
    }
}
