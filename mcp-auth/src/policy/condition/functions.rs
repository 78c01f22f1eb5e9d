//! The functions that take the place of some of CEL's own.
//!
//! In CEL `"5" == 5` is false, but many servers take `"5"` for `5`. So where arguments are compared,
//! values of two types are an error, which denies the call.

use cel::common::types::{CelDouble, CelList, CelMap, CelString, DYN_TYPE, Kind, STRING_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};

use super::flag;
use super::text_test::TextTest;

pub(super) const EQUALS: &str = "@equals";
pub(super) const DIFFERS: &str = "@differs";
pub(super) const IS_IN: &str = "@is_in";
pub(super) const FINITE: &str = "@finite";

type Returned<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn add_comparisons(env: &mut Env) -> Result<(), DeclarationError> {
    let any_two = || vec![DYN_TYPE, DYN_TYPE];
    env.add_overload(EQUALS, EQUALS, any_two(), |it| {
        are_equal(&*it[0], &*it[1]).map(flag)
    })?;
    env.add_overload(DIFFERS, DIFFERS, any_two(), |it| {
        are_equal(&*it[0], &*it[1]).map(|it| flag(!it))
    })?;
    // `double("NaN")` is neither above nor below any bound.
    env.add_overload(FINITE, FINITE, vec![DYN_TYPE], |mut operands| {
        let is_finite = |it: &CowVal<'_, '_>| {
            it.downcast_ref::<CelDouble>()
                .is_some_and(|it| it.inner().is_finite())
        };
        operands.pop().filter(is_finite).ok_or_else(mismatch)
    })?;
    env.add_overload(IS_IN, IS_IN, any_two(), is_in)
}

/// Adds the function `name`, which makes `test` of its one operand.
pub(super) fn add_test(env: &mut Env, name: &str, test: TextTest) -> Result<(), DeclarationError> {
    env.add_overload_with(name, name, vec![STRING_TYPE], move |operands| {
        test.passes(&*operands[0]).map(flag).ok_or_else(mismatch)
    })
}

fn is_in<'b, 'v>(operands: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let (wanted, container) = (&*operands[0], &*operands[1]);
    if let Some(list) = container.downcast_ref::<CelList<'_>>() {
        return any(list.inner().iter().map(|item| are_equal(wanted, &**item))).map(flag);
    }
    let map = container
        .downcast_ref::<CelMap<'_>>()
        .ok_or_else(mismatch)?;
    any(map.keys().map(|key| are_equal(wanted, key.inner()))).map(flag)
}

/// Like CEL's `||`, it is true if any is true, whatever errors the others are.
fn any(
    verdicts: impl Iterator<Item = Result<bool, ExecutionError>>,
) -> Result<bool, ExecutionError> {
    let mut outcome = Ok(false);
    for verdict in verdicts {
        match verdict {
            Ok(true) => return verdict,
            Ok(false) => {}
            Err(_) => outcome = verdict,
        }
    }
    outcome
}

fn are_equal(one: &dyn Val, other: &dyn Val) -> Result<bool, ExecutionError> {
    let is_number = |kind| matches!(kind, Kind::Int | Kind::UInt | Kind::Double);
    let differ = |one, other| are_equal(one, other).map(|it| !it);
    match (one.get_type().kind(), other.get_type().kind()) {
        (Kind::List, Kind::List) => {
            let items = |list| <dyn Val>::downcast_ref::<CelList<'_>>(list).map(CelList::inner);
            let (one, other) = items(one).zip(items(other)).ok_or_else(mismatch)?;
            let pairs = one.iter().zip(other);
            Ok(one.len() == other.len()
                && !any(pairs.map(|(one, other)| differ(&**one, &**other)))?)
        }
        (Kind::Map, Kind::Map) => {
            let entries = |map| <dyn Val>::downcast_ref::<CelMap<'_>>(map);
            let (one, other) = entries(one).zip(entries(other)).ok_or_else(mismatch)?;
            let pairs = one.iter().map(|(key, value)| (value, other.get(key)));
            let differences =
                pairs.map(|(one, other)| other.map_or(Ok(true), |other| differ(&**one, &**other)));
            Ok(one.len() == other.len() && !any(differences)?)
        }
        (Kind::NullType, _) | (_, Kind::NullType) if spells_null(one) || spells_null(other) => {
            Err(mismatch())
        }
        (Kind::NullType, _) | (_, Kind::NullType) => Ok(one.equals(other)),
        (left, right) if left == right || (is_number(left) && is_number(right)) => {
            Ok(one.equals(other))
        }
        _ => Err(mismatch()),
    }
}

/// The Python SDK reads a string that holds JSON as that JSON.
fn spells_null(value: &dyn Val) -> bool {
    value
        .downcast_ref::<CelString<'_>>()
        .is_some_and(|it| it.inner().trim() == "null")
}

fn mismatch() -> ExecutionError {
    ExecutionError::function_error(EQUALS, "the types differ")
}
