//! The pins that a cache and its overlays share.

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Pins;

pub(crate) struct PinBoard {
    pub(crate) pins: Mutex<Pins>,
    /// Ticks when they have changed.
    pub(crate) changes: watch::Sender<()>,
}

impl PinBoard {
    pub(crate) fn new(pins: Pins) -> Self {
        let (pins, changes) = (Mutex::new(pins), watch::Sender::default());
        Self { pins, changes }
    }

    pub(crate) fn edit<T>(&self, edit: impl FnOnce(&mut Pins) -> T) -> T {
        let mut pins = self.pins.lock();
        let revision = pins.revision;
        let output = edit(&mut pins);
        if pins.revision != revision {
            self.changes.send_replace(());
        }
        output
    }
}
