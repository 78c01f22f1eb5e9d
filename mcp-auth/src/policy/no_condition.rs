//! Conditions in a build without CEL, where none compiles.

use super::{Call, Doubt};

pub(super) enum Condition {}
pub(super) struct Compiler;
pub(super) struct Evaluator;

impl Compiler {
    pub(super) fn new() -> Self {
        Self
    }

    pub(super) fn compile(&mut self, _: &str) -> Result<Condition, String> {
        Err("this program was built without the feature `cel`, which conditions need".into())
    }

    pub(super) fn finish(self) -> Evaluator {
        Evaluator
    }
}

impl Evaluator {
    pub(super) fn begin(&self, _: &Call<'_>) -> Self {
        Self
    }

    pub(super) fn holds(&mut self, condition: &Condition) -> Result<bool, Doubt> {
        match *condition {}
    }
}
