//! Tracking users' browser sign-ins to servers, for a service that many people share.
//!
//! A sign-in passes through three stages in [`Flows`]. Each has its own key, which works once.
//!
//! | Stage | Its key | Begun by | Ended by |
//! |---|---|---|---|
//! | The user has a link | The link's id | [`Flows::offer`] | [`Flows::follow`] |
//! | The browser is at the issuer | The OAuth `state` | [`Flows::await_issuer`] | [`Flows::resume`] |
//! | The browser shows a code | That code | [`Flows::approve`] | [`Flows::confirm`] |
//!
//! The user sends the code back in an authenticated request. Without that step, a link passed on
//! to someone else would connect their account for its sender.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use mcp_config::Secret;
use mcp_config::fairness::eviction_order;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::random::{random_bytes, random_id};
use crate::{Approval, Login};

const LONGEST_STAGE: Duration = Duration::from_secs(3600);
const MAX_FLOWS: usize = 4096;
const MAX_FLOWS_PER_OWNER: usize = 8;
const MAX_WRONG_CODES: u8 = 5;
/// 32 symbols, none of which is easily taken for another.
const CODE_ALPHABET: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";

/// Why a sign-in cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum FlowError {
    /// Too many sign-ins are under way, or the system has no randomness for another key.
    #[error("Too many sign-ins are under way; try again later")]
    Busy,
    /// No sign-in is at that stage under that key.
    #[error("This sign-in has expired or has been used; ask for a new link")]
    Gone,
    /// The code releases none of the owner's approvals.
    #[error("No sign-in of yours to that server has this code")]
    WrongCode,
}

/// Whose sign-in it is: a user's account at a server, or the gateway's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// The server's name.
    pub server: String,
    user: Option<String>,
}

impl Owner {
    /// The account of `user` at `server`. With no `user`, it is the gateway's own.
    pub fn new(server: &str, user: Option<&str>) -> Self {
        Self {
            server: server.to_owned(),
            user: user.map(str::to_owned),
        }
    }

    /// The user, unless the account is the gateway's own.
    pub fn account(&self) -> Option<&str> {
        self.user.as_deref()
    }
}

/// The sign-ins under way, in memory.
///
/// A stage lasts for the `lifetime` that it is given, and an hour at most. An owner has at most 8
/// sign-ins; a further one replaces the one that would expire first.
#[derive(Default)]
pub struct Flows {
    by_key: Mutex<HashMap<String, Flow>>,
}

/// Leaves out the keys, which are secrets.
impl fmt::Debug for Flows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flows").finish_non_exhaustive()
    }
}

struct Flow {
    owner: Owner,
    stage: Stage,
    deadline: Instant,
}

enum Stage {
    /// Kept under the id in its link.
    Offered,
    /// Kept under its `state`.
    AtIssuer(Box<Login>),
    /// Found by its owner and code.
    Approved {
        approval: Box<Approval>,
        code: Secret,
        wrong_codes: u8,
    },
}

impl Stage {
    fn offered(self) -> Result<(), Self> {
        match self {
            Self::Offered => Ok(()),
            other => Err(other),
        }
    }

    fn at_issuer(self) -> Result<Box<Login>, Self> {
        match self {
            Self::AtIssuer(login) => Ok(login),
            other => Err(other),
        }
    }
}

impl Flows {
    /// Begins a sign-in, and returns the id for its link. An id with over half its lifetime left is
    /// returned again, so that a model's retries do not evict the link that its user is reading.
    pub fn offer(&self, owner: &Owner, lifetime: Duration) -> Result<String, FlowError> {
        let halfway = Instant::now() + lifetime.min(LONGEST_STAGE) / 2;
        let young = self.by_key.lock().iter().find_map(|(id, flow)| {
            let is_offer = flow.owner == *owner && matches!(flow.stage, Stage::Offered);
            (is_offer && flow.deadline > halfway).then(|| id.clone())
        });
        young.map_or_else(|| self.put(new_id()?, owner, Stage::Offered, lifetime), Ok)
    }

    /// Whose link this is, without spending it.
    pub fn owner_of_link(&self, id: &str) -> Result<Owner, FlowError> {
        let flows = self.by_key.lock();
        let is_open =
            |flow: &&Flow| matches!(flow.stage, Stage::Offered) && flow.deadline > Instant::now();
        let owner = flows.get(id).filter(is_open).map(|flow| flow.owner.clone());
        owner.ok_or(FlowError::Gone)
    }

    /// Spends a link, and says whose it was.
    pub fn follow(&self, id: &str) -> Result<Owner, FlowError> {
        self.take(id, Stage::offered).map(|(owner, ())| owner)
    }

    /// Keeps `login` until its issuer sends the browser back.
    pub fn await_issuer(
        &self,
        owner: &Owner,
        login: Login,
        lifetime: Duration,
    ) -> Result<(), FlowError> {
        let state = login.state().to_owned();
        self.put(state, owner, Stage::AtIssuer(Box::new(login)), lifetime)
            .map(drop)
    }

    /// Spends the `state` in the query string of an issuer's redirect.
    pub fn resume(&self, query: &str) -> Result<(Owner, Box<Login>), FlowError> {
        let mut fields = url::form_urlencoded::parse(query.as_bytes());
        let (_, state) = (fields.find(|(name, _)| name == "state")).ok_or(FlowError::Gone)?;
        self.take(&state, Stage::at_issuer)
    }

    fn put(
        &self,
        key: String,
        owner: &Owner,
        stage: Stage,
        lifetime: Duration,
    ) -> Result<String, FlowError> {
        self.expire();
        let mut flows = self.by_key.lock();
        let own = flows.iter().filter(|(_, flow)| flow.owner == *owner);
        if own.clone().count() >= MAX_FLOWS_PER_OWNER
            && let Some((_, oldest)) = own.map(|(key, flow)| (flow.deadline, key.clone())).min()
        {
            flows.remove(&oldest);
        }
        if flows.len() >= MAX_FLOWS {
            let entries = flows.iter().map(|(key, flow)| {
                let left = flow.deadline.saturating_duration_since(Instant::now());
                (
                    flow.owner.account(),
                    Some(LONGEST_STAGE.saturating_sub(left)),
                    key,
                )
            });
            let first = eviction_order(entries, &owner.account())
                .first()
                .map(ToString::to_string);
            flows.remove(&first.ok_or(FlowError::Busy)?);
        }
        let (owner, deadline) = (owner.clone(), Instant::now() + lifetime.min(LONGEST_STAGE));
        flows.insert(
            key.clone(),
            Flow {
                owner,
                stage,
                deadline,
            },
        );
        Ok(key)
    }

    /// Removes the flow under `key`, if it is at the stage that `open` accepts.
    fn take<T>(
        &self,
        key: &str,
        open: fn(Stage) -> Result<T, Stage>,
    ) -> Result<(Owner, T), FlowError> {
        let mut flows = self.by_key.lock();
        let flow = flows
            .remove(key)
            .filter(|flow| flow.deadline > Instant::now());
        let flow = flow.ok_or(FlowError::Gone)?;
        match open(flow.stage) {
            Ok(content) => Ok((flow.owner, content)),
            Err(stage) => {
                flows.insert(key.to_owned(), Flow { stage, ..flow });
                Err(FlowError::Gone)
            }
        }
    }

    /// Keeps `approval`, and gives the code that releases it.
    pub fn approve(
        &self,
        owner: &Owner,
        approval: Approval,
        lifetime: Duration,
    ) -> Result<String, FlowError> {
        let bytes = random_bytes::<10>().map_err(|_| FlowError::Busy)?;
        let symbols = bytes.map(|byte| char::from(CODE_ALPHABET[usize::from(byte % 32)]));
        let code = String::from_iter(symbols);
        let stage = Stage::Approved {
            approval: Box::new(approval),
            code: code.as_str().into(),
            wrong_codes: 0,
        };
        self.put(new_id()?, owner, stage, lifetime)?;
        Ok(format!("{}-{}", &code[..5], &code[5..]))
    }

    /// Spends the code that `owner` typed, and returns its approval. A wrong code counts against
    /// each of that owner's approvals, and the fifth ends it.
    pub fn confirm(&self, owner: &Owner, typed: &str) -> Result<Box<Approval>, FlowError> {
        self.expire();
        let typed = typed.replace(['-', ' '], "").trim().to_ascii_uppercase();
        let mut flows = self.by_key.lock();
        let is_match = |_: &String, flow: &mut Flow| match &mut flow.stage {
            Stage::Approved {
                code, wrong_codes, ..
            } if flow.owner == *owner => {
                *wrong_codes += 1;
                code.matches(&typed) || *wrong_codes >= MAX_WRONG_CODES
            }
            _ => false,
        };
        let ended: Vec<_> = flows.extract_if(is_match).collect();
        let found = ended.into_iter().find_map(|(_, flow)| match flow.stage {
            Stage::Approved { approval, code, .. } if code.matches(&typed) => Some(approval),
            _ => None,
        });
        found.ok_or(FlowError::WrongCode)
    }

    /// Ends every sign-in of `owner`.
    pub fn abandon(&self, owner: &Owner) {
        self.by_key.lock().retain(|_, flow| flow.owner != *owner);
    }

    /// Drops the expired sign-ins. Call it regularly, because an approval holds live tokens.
    pub fn expire(&self) {
        let now = Instant::now();
        self.by_key.lock().retain(|_, flow| flow.deadline > now);
    }
}

fn new_id() -> Result<String, FlowError> {
    random_id().map_err(|_| FlowError::Busy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_link_is_shared_while_young_and_works_once_until_its_deadline() {
        let (flows, ann) = (Flows::default(), Owner::new("wiki", Some("ann")));
        let offer = |owner| flows.offer(owner, Duration::from_secs(100)).unwrap();
        let (first, own) = (offer(&ann), Owner::new("wiki", None));
        assert_eq!(offer(&ann), first);
        assert_ne!(offer(&own), first);

        tokio::time::advance(Duration::from_secs(60)).await;
        let second = offer(&ann);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert!(flows.follow(&first).is_err());
        assert!(flows.resume(&format!("state={second}")).is_err());
        assert_eq!(flows.follow(&second).unwrap(), ann);
        assert!(flows.follow(&second).is_err());
    }

    #[tokio::test]
    async fn one_owner_cannot_fill_the_table() {
        let (flows, ann) = (Flows::default(), Owner::new("wiki", Some("ann")));
        for key in 0..2 * MAX_FLOWS_PER_OWNER {
            flows
                .put(key.to_string(), &ann, Stage::Offered, LONGEST_STAGE)
                .unwrap();
        }
        assert_eq!(flows.by_key.lock().len(), MAX_FLOWS_PER_OWNER);
    }
}
