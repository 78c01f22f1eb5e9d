//! Who hears what a legacy server says outside any call.

use std::collections::VecDeque;

use crate::wire::names::method;
use crate::wire::{Json, Notification, Object};
use crate::{Client, UpdateSink};

const MAX_URL_ELICITATIONS: usize = 256;

#[derive(Default)]
pub(super) struct Audience {
    /// The one client that has ever used the connection, with only what it takes to notify it.
    only_client: Option<Client>,
    has_had_several: bool,
    /// Who was sent to a URL, by `elicitationId`. The visit ends long after the call.
    url_elicitations: VecDeque<(Json, UpdateSink)>,
}

impl Audience {
    pub(super) fn note_caller(&mut self, client: &Client) {
        self.has_had_several |= self
            .only_client
            .as_ref()
            .is_some_and(|only| only.id != client.id);
        self.only_client = (!self.has_had_several).then(|| Client {
            id: client.id.clone(),
            between_calls: client.between_calls.clone(),
            capabilities: Object::new(),
            info: None,
            channel: None,
            ..*client
        });
    }

    pub(super) fn note_url_elicitation(&mut self, elicitation_id: Option<&Json>, client: &Client) {
        if let Some((id, sink)) = elicitation_id.zip(client.between_calls.clone()) {
            if self.url_elicitations.len() == MAX_URL_ELICITATIONS {
                self.url_elicitations.pop_front();
            }
            self.url_elicitations.push_back((id.detached(), sink));
        }
    }

    pub(super) fn take_url_elicitation(&mut self, completion: &Notification) -> Option<UpdateSink> {
        let id = completion.params.get("elicitationId");
        let place = self
            .url_elicitations
            .iter()
            .position(|(known, _)| Some(known) == id)?;
        Some(self.url_elicitations.remove(place)?.1)
    }

    pub(super) fn sink_for(&self, notification: &Notification) -> Option<UpdateSink> {
        let client = self.only_client.as_ref()?;
        let is_wanted =
            notification.method() != method::LOG || client.wants_log(&notification.params);
        client.between_calls.clone().filter(|_| is_wanted)
    }
}
