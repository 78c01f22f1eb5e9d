//! Approvals that last as long as the process.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{
    ApprovalError, ApprovalStore, CallKey, Decision, MAX_TICKETS_PER_USER, Question, Request,
    Standing, Terms,
};
use crate::random_id;

/// An [`ApprovalStore`] in memory, for one process.
#[derive(Default)]
pub struct MemoryApprovalStore(Mutex<Records>);

/// Each list is oldest first.
#[derive(Default)]
struct Records {
    requests: Vec<Filed>,
    tickets: Vec<Ticket>,
}

struct Filed {
    key: CallKey,
    request: Request,
    decision: Option<Decision>,
    lifetime: Duration,
    expires: Instant,
    /// Who is yet to be told of it.
    audience: Option<String>,
    announce_from: Instant,
}

struct Ticket {
    key: CallKey,
    user: String,
    expires: Instant,
}

impl MemoryApprovalStore {
    /// The records that have not expired.
    fn live(&self) -> MutexGuard<'_, Records> {
        let (mut records, now) = (self.0.lock(), Instant::now());
        records.requests.retain(|it| it.expires > now);
        records.tickets.retain(|it| it.expires > now);
        records
    }
}

impl Records {
    fn by_id(&mut self, id: &str) -> Option<&mut Filed> {
        self.requests.iter_mut().find(|it| it.request.id == id)
    }

    fn waiting(&mut self) -> impl Iterator<Item = &mut Filed> {
        self.requests.iter_mut().filter(|it| it.decision.is_none())
    }
}

impl std::fmt::Debug for MemoryApprovalStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MemoryApprovalStore")
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl ApprovalStore for MemoryApprovalStore {
    async fn file(
        &self,
        key: &CallKey,
        question: &Question,
        terms: Terms<'_>,
    ) -> Result<(), ApprovalError> {
        let Terms {
            lifetime,
            limit,
            audience,
        } = terms;
        let mut records = self.live();
        let of_user = records
            .waiting()
            .filter(|it| it.request.question.user == question.user);
        if of_user.count() < limit && records.requests.iter().all(|it| it.key != *key) {
            let (now, created_at) = (Instant::now(), SystemTime::now());
            let request = Request {
                id: random_id().map_err(ApprovalError::new)?,
                question: question.clone(),
                created_at,
                expires_at: created_at + lifetime,
            };
            records.requests.push(Filed {
                key: *key,
                request,
                decision: None,
                lifetime,
                expires: now + lifetime,
                audience: audience.map(Into::into),
                announce_from: now,
            });
        }
        Ok(())
    }

    async fn standing(&self, key: &CallKey) -> Result<Option<Standing>, ApprovalError> {
        let records = self.live();
        let filed = records.requests.iter().find(|it| it.key == *key);
        Ok(filed.map(|it| Standing {
            id: it.request.id.clone(),
            decision: it.decision,
        }))
    }

    async fn spend(&self, id: &str) -> Result<Option<Decision>, ApprovalError> {
        let requests = &mut self.live().requests;
        let place = requests
            .iter()
            .position(|it| it.request.id == id && it.decision.is_some());
        Ok(place.and_then(|place| requests.remove(place).decision))
    }

    async fn decide(&self, id: &str, decision: Decision) -> Result<bool, ApprovalError> {
        let mut records = self.live();
        match records.by_id(id).map(|it| (it.decision, decision, it)) {
            Some((None, _, filed)) => {
                filed.decision = Some(decision);
                filed.expires = Instant::now() + filed.lifetime;
                filed.request.expires_at = SystemTime::now() + filed.lifetime;
            }
            Some((Some(Decision::Approved), Decision::Denied, filed)) => {
                filed.decision = Some(decision)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn get(&self, id: &str) -> Result<Option<Request>, ApprovalError> {
        Ok(self.live().by_id(id).map(|it| it.request.clone()))
    }

    async fn waiting(&self, offset: usize, limit: usize) -> Result<Vec<Request>, ApprovalError> {
        let mut records = self.live();
        let page = records.waiting().skip(offset).take(limit);
        Ok(page.map(|it| it.request.clone()).collect())
    }

    async fn claim_unannounced(
        &self,
        audience: &str,
        lease: Duration,
        limit: usize,
    ) -> Result<Vec<Request>, ApprovalError> {
        let (mut records, now) = (self.live(), Instant::now());
        let due = records
            .waiting()
            .filter(|it| it.audience.as_deref() == Some(audience) && it.announce_from <= now);
        let claim = |filed: &mut Filed| {
            filed.announce_from = now + lease;
            filed.request.clone()
        };
        Ok(due.take(limit).map(claim).collect())
    }

    async fn mark_announced(&self, id: &str) -> Result<(), ApprovalError> {
        if let Some(filed) = self.live().by_id(id) {
            filed.audience = None;
        }
        Ok(())
    }

    async fn issue_ticket(
        &self,
        key: &CallKey,
        user: &str,
        lifetime: Duration,
    ) -> Result<(), ApprovalError> {
        let tickets = &mut self.live().tickets;
        let own = Vec::from_iter((0..tickets.len()).filter(|place| tickets[*place].user == user));
        if own.len() >= MAX_TICKETS_PER_USER {
            tickets.remove(own[0]);
        }
        tickets.push(Ticket {
            key: *key,
            user: user.into(),
            expires: Instant::now() + lifetime,
        });
        Ok(())
    }

    async fn redeem_ticket(&self, key: &CallKey) -> Result<bool, ApprovalError> {
        let tickets = &mut self.live().tickets;
        let place = tickets.iter().position(|it| it.key == *key);
        Ok(place.map(|place| tickets.remove(place)).is_some())
    }

    async fn purge(&self) -> Result<(), ApprovalError> {
        drop(self.live());
        Ok(())
    }
}
