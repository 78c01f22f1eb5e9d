//! Parsing a condition, finding its mistakes, and rewriting it for evaluation.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{Context, Env, IdedExpr, extensions};
use regex::{Regex, RegexBuilder};

use super::text_test::TextTest;
use super::{Condition, Evaluator, INPUT_MARK, Input, TOOL_FIELDS, functions};

const MAX_SOURCE_BYTES: usize = 4096;
/// The deepest nesting of brackets or of operators, which bounds every recursion over a condition.
const MAX_DEPTH: u16 = 24;
/// Unoptimised, the parser needs more than the 2 MiB of an ordinary thread at that depth.
const PARSER_STACK_BYTES: usize = 64 * 1024 * 1024;
const MAX_REGEX_BYTES: usize = 1024 * 1024;

const VARIABLES: [(&str, Input); 6] = [
    ("args", Input::Arguments),
    ("user", Input::User),
    ("groups", Input::Groups),
    ("thread", Input::Thread),
    ("server", Input::Server),
    ("tool", Input::Tool),
];
const TYPES: &str = "bool bytes double int list map null_type string type uint";
/// The functions of the strings extension whose time or result can be far larger than their operands.
const UNBOUNDED_FUNCTIONS: &str = "format indexOf join lastIndexOf replace";

/// Compiles the conditions of one policy.
pub(in crate::policy) struct Compiler {
    env: Env,
    matchers: usize,
}

impl Compiler {
    pub(in crate::policy) fn new() -> Self {
        let mut env = Env::stdlib();
        // Only a name that is taken can fail these, and a missing function denies.
        let _ = env.add_extension(extensions::strings);
        let _ = env.add_extension(functions::add_comparisons);
        Self { env, matchers: 0 }
    }

    pub(in crate::policy) fn compile(&mut self, source: &str) -> Result<Condition, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!(
                "longer than {MAX_SOURCE_BYTES} bytes; split the rule"
            ));
        }
        thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let parsing = parser.spawn_scoped(scope, || self.parse_and_rewrite(source));
            let parsing = parsing.map_err(|error| format!("cannot start the parser: {error}"))?;
            parsing
                .join()
                .unwrap_or_else(|_| Err("not valid CEL".into()))
        })
    }

    fn parse_and_rewrite(&mut self, source: &str) -> Result<Condition, String> {
        let parser = self.env.parser().max_recursion_depth(MAX_DEPTH);
        let mut expression = parser.parse(source).map_err(|errors| {
            let first = errors.errors.first();
            let told = first.map(|it| format!(" at {}:{}: {:.200}", it.pos.0, it.pos.1, it.msg));
            format!("not valid CEL{}", told.unwrap_or_default())
        })?;
        let mut rewriter = Rewriter {
            compiler: self,
            condition: Condition {
                expression: IdedExpr::default(),
                inputs: Vec::new(),
                tests: Vec::new(),
                outer_keys: BTreeSet::new(),
                inner_keys: BTreeSet::new(),
                has_loop: false,
            },
            locals: Vec::new(),
            texts: BTreeSet::new(),
            has_computed_key: false,
        };
        rewriter.rewrite(&mut expression)?;
        Ok(rewriter.finish(expression))
    }

    pub(in crate::policy) fn finish(self) -> Evaluator {
        Evaluator(Context::with_env(Arc::new(self.env)))
    }
}

struct Rewriter<'a> {
    compiler: &'a mut Compiler,
    condition: Condition,
    /// The variables of the loops that enclose the present place.
    locals: Vec<String>,
    /// Every string in the condition.
    texts: BTreeSet<String>,
    /// Whether it looks up a key that it does not name outright.
    has_computed_key: bool,
}

impl Rewriter<'_> {
    fn finish(self, expression: IdedExpr) -> Condition {
        let mut condition = Condition {
            expression,
            ..self.condition
        };
        // A loop may go over keys, so then any string may be one.
        if condition.has_loop || self.has_computed_key {
            condition.inner_keys.extend(self.texts);
        }
        if condition.inputs.contains(&Input::Arguments) {
            condition.outer_keys.extend(condition.inner_keys.clone());
        }
        condition
    }

    fn rewrite(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        if let Some(input) = self.input_at(&node.expr)? {
            node.expr = self.variable_for(input, None);
            return Ok(());
        }
        if let Some((input, test)) = self.test_at(&node.expr)? {
            node.expr = self.variable_for(input, Some(test));
            return Ok(());
        }
        match &mut node.expr {
            Expr::Call(call) => self.rewrite_call(call)?,
            Expr::Select(select) => {
                self.condition.inner_keys.insert(select.field.clone());
                self.rewrite(&mut select.operand)?;
            }
            Expr::List(list) => list
                .elements
                .iter_mut()
                .try_for_each(|it| self.rewrite(it))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.note_key(&entry.key);
                        self.rewrite(&mut entry.key)?;
                        self.rewrite(&mut entry.value)?;
                    }
                }
            }
            Expr::Comprehension(repeat) => {
                self.condition.has_loop = true;
                self.rewrite(&mut repeat.iter_range)?;
                self.rewrite(&mut repeat.accu_init)?;
                self.locals
                    .extend([repeat.iter_var.clone(), repeat.accu_var.clone()]);
                for part in [
                    &mut repeat.loop_cond,
                    &mut repeat.loop_step,
                    &mut repeat.result,
                ] {
                    self.rewrite(part)?;
                }
                self.locals.truncate(self.locals.len() - 2);
            }
            Expr::Literal(LiteralValue::String(text)) => _ = self.texts.insert(text.inner().into()),
            Expr::Literal(_) => {}
            Expr::Ident(name) if self.locals.contains(name) || is_among(TYPES, name) => {}
            Expr::Ident(name) => {
                return Err(format!(
                    "unknown variable `{name}`; write {}",
                    names(&VARIABLES)
                ));
            }
            Expr::Struct(_) | Expr::Unspecified => {
                return Err("a condition cannot build a message".into());
            }
        }
        Ok(())
    }

    /// The input that `expression` reads, if that is all it does.
    fn input_at(&self, expression: &Expr) -> Result<Option<Input>, String> {
        let (operand, key, input): (_, _, fn(String) -> Input) = match expression {
            Expr::Select(it) if it.test => (&*it.operand, Some(&*it.field), Input::HasArgument),
            Expr::Select(it) => (&*it.operand, Some(&*it.field), Input::Argument),
            Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
                (operators::INDEX, [map, key]) => (map, text_of(key), Input::Argument),
                (operators::OPT_INDEX | operators::OPT_SELECT, [map, key]) => {
                    (map, text_of(key), Input::OptionalArgument)
                }
                (operators::IN, [key, map]) => (map, text_of(key), Input::HasArgument),
                _ => return Ok(None),
            },
            _ => return Ok(self.variable_at(expression)),
        };
        match (self.variable_at(&operand.expr), key) {
            (Some(Input::Arguments), Some(key)) => Ok(Some(input(key.into()))),
            (Some(Input::Tool), Some(key)) => {
                let unknown = || format!("`tool` has no `{key}`; write {}", names(&TOOL_FIELDS));
                let field = lookup(&TOOL_FIELDS, key).ok_or_else(unknown)?;
                Ok(matches!(input(String::new()), Input::Argument(_)).then_some(field))
            }
            _ => Ok(None),
        }
    }

    /// The input that `expression` tests against a string, if that is all it does.
    fn test_at(&mut self, expression: &Expr) -> Result<Option<(Input, TextTest)>, String> {
        let Expr::Call(call) = expression else {
            return Ok(None);
        };
        let (operand, text) = match (call.target.as_deref(), &call.args[..]) {
            (Some(operand), [text]) => (operand, text),
            (None, [operand, text]) if !is_function(&call.func_name) => (operand, text),
            _ => return Ok(None),
        };
        let Some((input, text)) = self.input_at(&operand.expr)?.zip(text_of(text)) else {
            return Ok(None);
        };
        self.texts.insert(text.into());
        let test = match call.func_name.as_str() {
            "matches" => Some(TextTest::Matches(regex(text)?)),
            function => TextTest::of(function, text),
        };
        Ok(test.map(|test| (input, test)))
    }

    fn variable_at(&self, expression: &Expr) -> Option<Input> {
        match expression {
            Expr::Ident(name) if !self.locals.contains(name) => lookup(&VARIABLES, name),
            _ => None,
        }
    }

    fn variable_for(&mut self, input: Input, test: Option<TextTest>) -> Expr {
        self.condition.tests.push(test);
        let Condition {
            inputs, outer_keys, ..
        } = &mut self.condition;
        if let Input::Argument(key) | Input::OptionalArgument(key) | Input::HasArgument(key) =
            &input
        {
            outer_keys.insert(key.clone());
        }
        inputs.push(input);
        Expr::Ident(format!("{INPUT_MARK}{}", inputs.len() - 1))
    }

    fn note_key(&mut self, key: &IdedExpr) {
        match (text_of(key), &key.expr) {
            (Some(key), _) => _ = self.condition.inner_keys.insert(key.into()),
            (None, Expr::Literal(_)) => {}
            (None, _) => self.has_computed_key = true,
        }
    }

    fn rewrite_call(&mut self, call: &mut CallExpr) -> Result<(), String> {
        use operators::*;
        match (call.func_name.as_str(), &call.args[..]) {
            (IN, [_, list]) if matches!(list.expr, Expr::List(_)) => {}
            (INDEX | OPT_INDEX | OPT_SELECT, [_, key]) | (IN, [key, _]) => self.note_key(key),
            ("matches", _) => self.compile_regex(call)?,
            (name, _) if is_function(name) => self.check_function(call)?,
            _ => {}
        }
        let earlier = self.condition.inputs.len();
        let mut operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        operands.try_for_each(|it| self.rewrite(it))?;

        let has_arguments = !self.locals.is_empty()
            || self.condition.inputs[earlier..]
                .iter()
                .any(Input::is_of_arguments);
        call.func_name = match call.func_name.as_str() {
            EQUALS if has_arguments => functions::EQUALS,
            NOT_EQUALS if has_arguments => functions::DIFFERS,
            IN if has_arguments => functions::IS_IN,
            "double" => {
                let expr = Expr::Call(call.clone());
                (call.target, call.args) = (None, vec![IdedExpr { id: 0, expr }]);
                functions::FINITE
            }
            // The library's `!` builds an error message each time, in case it needs one.
            LOGICAL_NOT => {
                call.args.extend([false, true].map(|it| IdedExpr {
                    id: 0,
                    expr: Expr::Literal(LiteralValue::Boolean(it.into())),
                }));
                CONDITIONAL
            }
            _ => return Ok(()),
        }
        .into();
        Ok(())
    }

    fn check_function(&self, call: &CallExpr) -> Result<(), String> {
        let (name, is_method) = (&call.func_name, call.target.is_some());
        let declared = self.compiler.env.function(name);
        let declared = declared.filter(|_| !is_among(UNBOUNDED_FUNCTIONS, name));
        let mut forms = declared
            .ok_or_else(|| format!("unknown function `{name}`"))?
            .overloads();
        let operands = call.args.len() + usize::from(is_method);
        if forms.any(|it| it.is_member_function() == is_method && it.arg_types().len() == operands)
        {
            return Ok(());
        }
        Err(format!(
            "`{name}` is not called in this way, or with this many operands"
        ))
    }

    /// Makes `call` one of a function that holds its regular expression.
    fn compile_regex(&mut self, call: &mut CallExpr) -> Result<(), String> {
        let pattern = call.args.pop();
        call.args.extend(call.target.take().map(|it| *it));
        let pattern = pattern
            .as_ref()
            .and_then(text_of)
            .filter(|_| call.args.len() == 1);
        let pattern = pattern.ok_or("`matches` takes one regular expression, in quotes")?;
        let test = TextTest::Matches(regex(pattern)?);
        self.compiler.matchers += 1;
        call.func_name = format!("@matches{}", self.compiler.matchers);
        functions::add_test(&mut self.compiler.env, &call.func_name, test)
            .map_err(|it| it.to_string())
    }
}

fn regex(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern)
        .size_limit(MAX_REGEX_BYTES)
        .build()
        .map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default();
            format!(
                "unusable regular expression: {}",
                cause.trim_start_matches("error: ")
            )
        })
}

/// Whether a call of `name` is written as that of a function, and not as an operator.
fn is_function(name: &str) -> bool {
    name.starts_with(char::is_alphabetic)
}

fn text_of(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn lookup(inputs: &[(&str, Input)], name: &str) -> Option<Input> {
    inputs
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, input)| input.clone())
}

fn names(inputs: &[(&str, Input)]) -> String {
    format!(
        "one of {}",
        Vec::from_iter(inputs.iter().map(|(name, _)| *name)).join(", ")
    )
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|it| it == word)
}
