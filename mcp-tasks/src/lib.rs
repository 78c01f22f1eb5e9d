//! Durable tasks.

mod machine;
mod store;
mod task;
mod text;
mod view;

pub use machine::{Answer, InvalidSnapshot, Refusal, Rules, Snapshot, State, Status, Transition};
pub use store::*;
pub use task::{Delivery, DeliveryStatus, Task, TaskSpec};
