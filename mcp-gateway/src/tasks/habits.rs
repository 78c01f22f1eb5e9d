//! Which tools answer plainly, on servers that could answer any call with a task.

use dashmap::DashMap;

/// Past this many tools all are forgotten, which costs each one stored call.
const MAX_TOOLS: usize = 65_536;

/// An upstream's id, and its own name for a tool.
type Tool = (String, String);

/// Whether each tool has ever made a task here. Until one has given a plain answer, and for good once
/// it has made a task, its calls are stored before they are sent. The others need no database.
#[derive(Default)]
pub(crate) struct ToolHabits(DashMap<Tool, bool>);

impl ToolHabits {
    pub(crate) fn answers_plainly(&self, tool: &Tool) -> bool {
        self.0
            .get(tool)
            .is_some_and(|has_made_task| !*has_made_task)
    }

    pub(crate) fn note_plain_answer(&self, tool: Tool) {
        if !self.0.contains_key(&tool) {
            self.make_room();
            self.0.entry(tool).or_insert(false);
        }
    }

    pub(crate) fn note_task(&self, tool: Tool) {
        self.make_room();
        self.0.insert(tool, true);
    }

    fn make_room(&self) {
        if self.0.len() >= MAX_TOOLS {
            self.0.clear();
        }
    }
}
