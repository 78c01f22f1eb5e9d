//! A rule's condition, in CEL.
//!
//! [`compile`] replaces each variable, and each argument that is named outright, with the number of an
//! [`Input`]. So a call pays for converting only the arguments that its conditions read, and for no
//! search by name.

mod arguments;
mod compile;
mod functions;
mod text_test;

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cel::common::ast::Expr;
use cel::common::types::{CelBool, CelList, CelMap, CelMapKey, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, ExecutionError, IdedExpr, Interrupt, Value};

use self::arguments::Arguments;
pub(super) use self::compile::Compiler;
use self::text_test::TextTest;
use super::{Call, Doubt};

/// The most turns of all the loops (`all`, `exists`, `map` and so on) that judge one call.
const MAX_STEPS: u32 = 100_000;
/// One step may search a long string, so loops are timed as well.
const MAX_LOOP_TIME: Duration = Duration::from_millis(100);
/// The clock is read once in so many steps, so a short loop is never failed by a busy machine.
const STEPS_PER_READING: u32 = 32;

/// A compiled condition.
pub(super) struct Condition {
    expression: IdedExpr,
    inputs: Vec<Input>,
    /// For each input, the test whose verdict the expression reads in its place.
    tests: Vec<Option<TextTest>>,
    /// The names that it looks for among the arguments, and those that it looks for inside them.
    outer_keys: BTreeSet<String>,
    inner_keys: BTreeSet<String>,
    has_loop: bool,
}

/// Something that a condition reads of a call.
#[derive(Clone, PartialEq, Eq)]
enum Input {
    User,
    Groups,
    Thread,
    Server,
    Tool,
    ToolName,
    IsReadOnly,
    IsDestructive,
    IsOpenWorld,
    /// `args` as a whole.
    Arguments,
    /// `args.NAME`.
    Argument(String),
    /// `args.?NAME`.
    OptionalArgument(String),
    /// `has(args.NAME)`.
    HasArgument(String),
}

const TOOL_FIELDS: [(&str, Input); 4] = [
    ("name", Input::ToolName),
    ("read_only", Input::IsReadOnly),
    ("destructive", Input::IsDestructive),
    ("open_world", Input::IsOpenWorld),
];
/// Begins the name of an input in an expression. No name that is written can have it.
const INPUT_MARK: char = '#';

/// The functions that the conditions of one policy call.
pub(super) struct Evaluator(Context<'static, 'static>);

/// The judging of one call, which keeps what earlier conditions have read and spent.
pub(super) struct Evaluation<'a> {
    functions: &'a Context<'static, 'static>,
    call: &'a Call<'a>,
    /// Opened by the first condition that reads them.
    arguments: Option<Arguments<'a>>,
    budget: Budget,
}

impl Evaluator {
    pub(super) fn begin<'a>(&'a self, call: &'a Call<'a>) -> Evaluation<'a> {
        Evaluation {
            functions: &self.0,
            call,
            arguments: None,
            budget: Budget::default(),
        }
    }
}

impl Evaluation<'_> {
    pub(super) fn holds(&mut self, condition: &Condition) -> Result<bool, Doubt> {
        if condition.inputs.iter().any(Input::is_of_arguments) {
            let arguments = match &mut self.arguments {
                Some(arguments) => arguments,
                unopened => unopened.insert(Arguments::open(self.call.arguments)?),
            };
            arguments.prepare_for(condition)?;
        }
        let inputs = Inputs {
            evaluation: self,
            condition,
        };
        // A lone test needs no interpreter, unless there is an error to report.
        if let Expr::Ident(name) = &condition.expression.expr
            && let Some(holds) = inputs
                .resolve(name)
                .and_then(|it| it.downcast_ref::<CelBool>().copied())
        {
            return Ok(holds.into());
        }
        let mut scope = self.functions.new_inner_scope();
        scope.set_variable_resolver(&inputs);
        if condition.has_loop {
            scope.set_interrupt(&self.budget);
        }
        match scope.resolve(&condition.expression) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(Doubt("the condition is neither true nor false".into())),
            Err(error) => Err(condition.explain(&error, self.arguments.as_ref())),
        }
    }

    /// `None` for an argument that the call lacks.
    fn read(&self, input: &Input) -> Option<CowVal<'_, '_>> {
        let (Call { caller, tool, .. }, arguments) = (self.call, self.arguments.as_ref());
        let text = |text| CowVal::owned(CelString::from(text));
        Some(match input {
            Input::User => text(caller.user()),
            Input::Thread => text(caller.thread().unwrap_or("default")),
            Input::Server => text(self.call.server),
            Input::ToolName => text(tool.name),
            Input::IsReadOnly => flag(tool.is_read_only),
            Input::IsDestructive => flag(tool.is_destructive),
            Input::IsOpenWorld => flag(tool.is_open_world),
            Input::Groups => {
                let groups = self.call.groups.iter().map(|it| text(it).into_owned());
                CowVal::owned(CelList::from(Vec::from_iter(groups)))
            }
            Input::Tool => {
                let fields = TOOL_FIELDS.iter();
                map(fields.filter_map(|(name, it)| Some((*name, self.read(it)?.into_owned()))))
            }
            Input::Arguments => CowVal::Borrowed(arguments?.whole()?),
            Input::Argument(name) => CowVal::Borrowed(arguments?.get(name)?),
            Input::HasArgument(name) => flag(arguments?.has(name)),
            Input::OptionalArgument(name) => CowVal::owned(CelOptional::from(
                arguments?.get(name).map(Val::clone_as_boxed),
            )),
        })
    }
}

impl Input {
    fn is_of_arguments(&self) -> bool {
        use Input::*;
        matches!(
            self,
            Arguments | Argument(_) | OptionalArgument(_) | HasArgument(_)
        )
    }
}

impl Condition {
    /// The library's own messages quote values, and a fixed argument may be a secret.
    fn explain(&self, error: &ExecutionError, arguments: Option<&Arguments<'_>>) -> Doubt {
        use ExecutionError::*;
        Doubt(match error {
            UndeclaredReference(name)
                if let Some(Input::Argument(name)) =
                    place_of(name).and_then(|it| self.inputs.get(it))
                    && arguments.is_some_and(|it| !it.has(name)) =>
            {
                format!("the argument {name:?} is missing")
            }
            NoSuchKey(key) if self.inner_keys.contains(&**key) => {
                format!("the key {key:?} is missing")
            }
            NoSuchKey(_) | IndexOutOfBounds(_) => "a key or an item is missing".into(),
            Interrupted => {
                format!("its loops took more than {MAX_STEPS} steps or {MAX_LOOP_TIME:?}")
            }
            DivisionByZero(_) | RemainderByZero(_) | Overflow(..) => {
                "a number is out of range".into()
            }
            _ => {
                let read = Vec::from_iter(self.outer_keys.iter().map(|key| format!("{key:?}")));
                let read = (!read.is_empty()).then(|| format!(" (it reads {})", read.join(", ")));
                format!(
                    "a value is not of the type or form that the condition expects{}",
                    read.unwrap_or_default()
                )
            }
        })
    }
}

/// The inputs of one condition, as the variables of its expression.
struct Inputs<'a> {
    evaluation: &'a Evaluation<'a>,
    condition: &'a Condition,
}

impl VariableResolver for Inputs<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let place = place_of(variable)?;
        let value = self.evaluation.read(self.condition.inputs.get(place)?)?;
        match &self.condition.tests[place] {
            Some(test) => test.passes(&*value).map(flag),
            None => Some(value),
        }
    }
}

/// The place among the inputs that `variable` stands for.
fn place_of(variable: &str) -> Option<usize> {
    variable.strip_prefix(INPUT_MARK)?.parse().ok()
}

fn flag<'a, 'v>(is_set: bool) -> CowVal<'a, 'v> {
    CowVal::Borrowed(if is_set {
        &CelBool::TRUE
    } else {
        &CelBool::FALSE
    })
}

fn map<'a>(members: impl Iterator<Item = (&'a str, Box<dyn Val + 'a>)>) -> CowVal<'a, 'a> {
    let members = members.map(|(key, value)| (CelMapKey::from(key), value));
    CowVal::owned(CelMap::from(std::collections::HashMap::from_iter(members)))
}

/// What the loops have spent on one call. The library asks it at each step.
#[derive(Default)]
struct Budget {
    steps: AtomicU32,
    first_reading: OnceLock<Instant>,
}

impl Interrupt for Budget {
    fn is_interrupted(&self) -> bool {
        let steps = self.steps.fetch_add(1, Relaxed) + 1;
        let is_late = || self.first_reading.get_or_init(Instant::now).elapsed() > MAX_LOOP_TIME;
        steps > MAX_STEPS || (steps.is_multiple_of(STEPS_PER_READING) && is_late())
    }
}
