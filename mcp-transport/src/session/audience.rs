//! Who hears what a legacy server says outside any call.

use std::collections::VecDeque;

use crate::wire::names::method;
use crate::wire::{Json, Notification};
use crate::{Client, UpdateSink};

const MAX_URL_ELICITATIONS: usize = 256;

#[derive(Default)]
pub(super) struct Audience {
    /// The one client that has ever used the connection, without its way back to any call.
    only_client: Option<Client>,
    has_had_several: bool,
    /// Who was sent to a URL, by `elicitationId`. The visit ends long after the call.
    visitors: VecDeque<(Json, UpdateSink)>,
}

impl Audience {
    pub(super) fn note_caller(&mut self, client: &Client) {
        self.has_had_several |= self
            .only_client
            .as_ref()
            .is_some_and(|only| only.id != client.id);
        self.only_client = (!self.has_had_several).then(|| Client {
            channel: None,
            ..client.clone()
        });
    }

    pub(super) fn note_visitor(&mut self, elicitation_id: Option<&Json>, client: &Client) {
        if let Some((id, sink)) = elicitation_id.zip(client.between_calls.clone()) {
            if self.visitors.len() == MAX_URL_ELICITATIONS {
                self.visitors.pop_front();
            }
            self.visitors.push_back((id.detached(), sink));
        }
    }

    pub(super) fn take_visitor(&mut self, completion: &Notification) -> Option<UpdateSink> {
        let id = completion.params.get("elicitationId");
        let place = self
            .visitors
            .iter()
            .position(|(known, _)| Some(known) == id)?;
        Some(self.visitors.remove(place)?.1)
    }

    pub(super) fn sink_for(&self, notification: &Notification) -> Option<UpdateSink> {
        let client = self.only_client.as_ref()?;
        let is_wanted =
            notification.method() != method::LOG || client.wants_log(&notification.params);
        client.between_calls.clone().filter(|_| is_wanted)
    }
}
