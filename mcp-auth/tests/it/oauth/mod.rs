//! OAuth against an issuer that can be made to misbehave.

mod issuer;
mod login;
mod renewal;
mod replies;
