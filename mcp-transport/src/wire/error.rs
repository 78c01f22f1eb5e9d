//! The `error` member of a JSON-RPC response.

use std::borrow::Cow;

use rmcp::model::ErrorCode;

use super::{Json, Object};

/// A JSON-RPC error. One that came from a peer keeps every member that it had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RpcError {
    code: i64,
    members: Object,
}

impl RpcError {
    /// The text is not JSON.
    pub const PARSE_ERROR: i64 = ErrorCode::PARSE_ERROR.0 as i64;
    /// The JSON is not a valid request.
    pub const INVALID_REQUEST: i64 = ErrorCode::INVALID_REQUEST.0 as i64;
    /// The method is not known.
    pub const METHOD_NOT_FOUND: i64 = ErrorCode::METHOD_NOT_FOUND.0 as i64;
    /// The parameters are wrong, or name something that does not exist.
    pub const INVALID_PARAMS: i64 = ErrorCode::INVALID_PARAMS.0 as i64;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i64 = ErrorCode::INTERNAL_ERROR.0 as i64;
    /// Legacy only: the resource does not exist.
    pub const RESOURCE_NOT_FOUND: i64 = ErrorCode::RESOURCE_NOT_FOUND.0 as i64;
    /// Legacy only: the user must first visit a URL.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    /// Modern only: an HTTP header disagrees with the body.
    pub const HEADER_MISMATCH: i64 = ErrorCode::HEADER_MISMATCH.0 as i64;
    /// Modern only: the request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: i64 = ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY.0 as i64;
    /// Modern only: the protocol version is not supported.
    pub const UNSUPPORTED_VERSION: i64 = ErrorCode::UNSUPPORTED_PROTOCOL_VERSION.0 as i64;

    /// An error with no data.
    pub fn new(code: i64, message: impl AsRef<str>) -> Self {
        let members = Object::new();
        let error = Self { code, members }.with_code(code);
        error.with_message(message.as_ref())
    }

    /// An [`RpcError::INVALID_REQUEST`].
    pub fn invalid_request(message: impl AsRef<str>) -> Self {
        Self::new(Self::INVALID_REQUEST, message)
    }

    /// An [`RpcError::INVALID_PARAMS`].
    pub fn invalid_params(message: impl AsRef<str>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// An [`RpcError::INTERNAL_ERROR`].
    pub fn internal(message: impl AsRef<str>) -> Self {
        Self::new(Self::INTERNAL_ERROR, message)
    }

    /// An [`RpcError::METHOD_NOT_FOUND`].
    pub fn method_not_found(method: &str) -> Self {
        let message = format!("Method not found: {method:.128}");
        Self::new(Self::METHOD_NOT_FOUND, message)
    }

    /// Reads the `error` member of a response. `None` if it has no integer `code`.
    pub fn from_wire(json: &Json) -> Option<Self> {
        let members = json.object().ok()?;
        let code = members.get("code")?.decode()?;
        Some(Self { code, members })
    }

    /// The same error under another code.
    pub fn with_code(mut self, code: i64) -> Self {
        self.code = code;
        self.members.set("code", Json::trusted(code.to_string()));
        self
    }

    /// The same error in other words.
    pub fn with_message(mut self, message: &str) -> Self {
        self.members.set("message", message);
        self
    }

    /// The same error with this `data`.
    pub fn with_data(mut self, data: impl Into<Json>) -> Self {
        self.members.set("data", data);
        self
    }

    /// The `code` member.
    pub fn code(&self) -> i64 {
        self.code
    }

    /// The `message` member.
    pub fn message(&self) -> Cow<'_, str> {
        self.members.lossy_text("message").unwrap_or_default()
    }

    /// The `data` member.
    pub fn data(&self) -> Option<&Json> {
        self.members.get("data")
    }

    /// `edit` must leave `code` alone.
    #[cfg(feature = "client")]
    pub(crate) fn edited(mut self, edit: impl FnOnce(&mut Object)) -> Self {
        edit(&mut self.members);
        self
    }

    /// The error as it is on the wire.
    pub fn members(&self) -> &Object {
        &self.members
    }
}

impl std::fmt::Display for RpcError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.2000} (error {})", self.message(), self.code)
    }
}

impl std::error::Error for RpcError {}
