//! SQL with its parameters, in a form that can be queued and run more than once.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mcp_transport::wire::Json;
use sqlx::any::AnyRow;
use sqlx::{Any, AssertSqlSafe, Executor, query, raw_sql};

use crate::DatabaseError;
use crate::commit::Transaction;
use crate::database::Shared;

#[derive(Clone)]
pub(crate) struct Statement {
    sql: Arc<str>,
    values: Vec<Value>,
}

/// A parameter. Even a null has a type, since PostgreSQL prepares a statement for its types.
#[derive(Clone)]
pub(crate) enum Value {
    Number(Option<i64>),
    Text(Option<String>),
    /// A part of a large text, without a copy of it.
    Part(Json, Range<usize>),
}

impl Statement {
    /// `sql` must hold no text from outside: that is what [`Statement::bind`] is for.
    pub(crate) fn new(sql: impl Into<Arc<str>>) -> Self {
        Self {
            sql: sql.into(),
            values: Vec::new(),
        }
    }

    /// Gives the next parameter, from `$1` on.
    pub(crate) fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    /// Other SQL, with the same parameters.
    pub(crate) fn with_sql(&self, sql: String) -> Self {
        Self {
            sql: sql.into(),
            values: self.values.clone(),
        }
    }

    pub(crate) async fn fetch<'c>(
        &self,
        database: &Shared,
        executor: impl Executor<'c, Database = Any>,
    ) -> sqlx::Result<Vec<AnyRow>> {
        let mut query =
            query(AssertSqlSafe(self.sql.clone())).persistent(!database.is_pooled.load(Relaxed));
        for value in &self.values {
            query = match value {
                Value::Number(number) => query.bind(*number),
                Value::Text(text) => query.bind(text.as_deref()),
                Value::Part(whole, place) => query.bind(&whole.as_str()[place.clone()]),
            };
        }
        query.fetch_all(executor).await
    }
}

impl Shared {
    /// Runs a statement that changes nothing.
    pub(crate) async fn read(&self, statement: &Statement) -> Result<Vec<AnyRow>, DatabaseError> {
        if !self.is_pooled.load(Relaxed) {
            return self.run(statement.fetch(self, &self.pool)).await;
        }
        // Only a transaction keeps one session from the statement's text to its values.
        let in_transaction = async {
            let mut transaction = Transaction::on(self.pool.acquire().await?);
            raw_sql("BEGIN")
                .execute(&mut *transaction.connection)
                .await?;
            let rows = statement.fetch(self, &mut *transaction.connection).await?;
            transaction.commit().await.map(|()| rows)
        };
        self.run(in_transaction).await
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

impl From<Option<i64>> for Value {
    fn from(number: Option<i64>) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<Option<String>> for Value {
    fn from(text: Option<String>) -> Self {
        Self::Text(text)
    }
}

/// `value` as a column holds it, or the most that one can.
pub(crate) fn number(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
