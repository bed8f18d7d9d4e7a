//! Managed budgets: the journal that NeoGraph 0.13 and later keep of a thread's model tokens.
//!
//! The rules are the engine's. The store only reads the journal, lets the engine's policy change
//! it, and writes it back, in one transaction under the thread's lock and in the engine's tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use postgres::types::Type;
use serde_json::value::RawValue;

use crate::db::Session;
use crate::db::batch::{self, Change, Write};
use crate::db::load::{self, Pick};
use crate::db::locks::locked;
use crate::db::save::Save;
use crate::format::limits::check_name;
use crate::pool::{Effect, Pool};
use crate::{Call, Checkpoint, Error, ErrorKind, Json, Result, Store};

/// Which parts of a thread's journal a change concerns.
#[derive(Clone, Debug, Default)]
pub struct BudgetChange {
    /// The thread that owns the budget.
    pub thread_id: String,
    /// The generation and the id of one effect, which is a call to a model.
    pub effect: Option<(String, String)>,
    /// The id of a checkpoint that the policy needs to see.
    pub source_id: Option<String>,
    /// A checkpoint of the thread to save along with the change.
    pub publish: Option<Checkpoint>,
}

/// What is stored of those parts.
#[derive(Clone, Debug)]
pub struct Journal {
    /// The budget's totals and its owner, or null.
    pub head: Json,
    /// The effect that was named, or null.
    pub effect: Json,
    /// The thread has had a budget.
    pub obliged: bool,
    /// The checkpoint that was named, if it exists.
    pub source: Option<Checkpoint>,
}

/// What a policy makes of a [`Journal`].
#[derive(Clone, Debug)]
pub struct Decision {
    /// The new head.
    pub head: Json,
    /// The new effect. It is stored only if the change named one.
    pub effect: Json,
}

impl Store {
    /// Whether a thread has ever had a budget. Erasing the thread does not change the answer.
    pub fn requires_managed_budget(&self, thread_id: &str) -> Call<bool> {
        let body = check_name("thread id", thread_id).map(|()| {
            let thread_id = thread_id.to_owned();
            move |session: &mut Session| {
                let params = [(&thread_id as _, Type::TEXT)];
                Ok(!session
                    .call(include_str!("obliged.sql"), &params)?
                    .is_empty())
            }
        });
        Call::once(&self.pool, Effect::Reads, body)
            .named("requires_managed_budget", Some(thread_id))
    }

    /// Stores what `policy` makes of a thread's journal, or nothing if it fails.
    ///
    /// `policy` is asked again if an attempt ends before its commit. A commit that goes unanswered
    /// is never repeated, since that could spend twice: the call fails with
    /// [`ErrorKind::OutcomeUnknown`].
    pub fn change_budget(
        &self,
        change: BudgetChange,
        mut policy: impl FnMut(Journal) -> Result<Decision> + Send + 'static,
    ) -> Call<()> {
        let thread_id = change.thread_id.clone();
        let body = Transaction::new(&self.pool, change).map(|mut transaction| {
            move |session: &mut Session| transaction.run(session, &mut policy)
        });
        Call::once(&self.pool, Effect::Writes, body).named("change_budget", Some(&thread_id))
    }
}

struct Transaction {
    pool: Arc<Pool>,
    change: BudgetChange,
    /// A commit was sent, and the server has not said that it failed.
    maybe_committed: bool,
}

impl Transaction {
    fn new(pool: &Arc<Pool>, change: BudgetChange) -> Result<Self> {
        check_name("thread id", &change.thread_id)?;
        if let Some((generation, id)) = &change.effect {
            check_name("budget generation", generation)?;
            check_name("effect id", id)?;
        }
        if let Some(id) = &change.source_id {
            check_name("checkpoint id", id)?;
        }
        Ok(Self {
            pool: Arc::clone(pool),
            change,
            maybe_committed: false,
        })
    }

    fn run(
        &mut self,
        session: &mut Session,
        policy: &mut impl FnMut(Journal) -> Result<Decision>,
    ) -> Result<()> {
        if self.maybe_committed {
            let message = "the connection was lost while a budget's change was committing";
            return Err(Error::new(ErrorKind::OutcomeUnknown, message));
        }
        let thread_ids = [self.change.thread_id.clone()];
        let result = locked(session, &thread_ids, true, |session| {
            batch::check_claim(session, &thread_ids[0])?;
            let decision = policy(self.read(session)?)?;
            self.publish(session)?;
            self.write(session, &decision)?;
            self.maybe_committed = true;
            Ok(())
        });
        if result
            .as_ref()
            .is_err_and(|error| error.kind() == ErrorKind::Database)
        {
            self.maybe_committed = false;
        }
        result
    }

    fn effect_key(&self) -> (Option<&str>, Option<&str>) {
        let effect = self.change.effect.as_ref();
        effect
            .map(|(generation, id)| (&**generation, &**id))
            .unzip()
    }

    fn read(&self, session: &mut Session) -> Result<Journal> {
        let thread_id = &self.change.thread_id;
        let (generation, effect_id) = self.effect_key();
        let params = [
            (thread_id as _, Type::TEXT),
            (&generation as _, Type::TEXT),
            (&effect_id as _, Type::TEXT),
        ];
        let row = session.call(include_str!("read.sql"), &params)?.remove(0);
        let json = |column| row.get::<_, Option<String>>(column).map(Json::trusted);
        let source = match &self.change.source_id {
            Some(id) => load::one(session, Pick::InThread(thread_id, id))?,
            None => None,
        };
        Ok(Journal {
            head: json("head").unwrap_or_default(),
            effect: json("effect").unwrap_or_default(),
            obliged: row.get("obliged"),
            source,
        })
    }

    fn publish(&self, session: &mut Session) -> Result<()> {
        let Some(checkpoint) = self.change.publish.clone() else {
            return Ok(());
        };
        let shared = &self.pool.shared;
        let save = Save::new(checkpoint, shared.storage, shared)?;
        batch::apply_all(
            session,
            vec![Write::new(Change::Save(Box::new(save)), shared)],
        )
    }

    fn write(&self, session: &mut Session, decision: &Decision) -> Result<()> {
        let (generation, effect_id) = self.effect_key();
        let head = decision.head.as_str();
        let effect = match effect_id {
            Some(_) if self.pool.options.keys.is_empty() => {
                Some(decision.effect.as_str().to_owned())
            }
            Some(_) => Some(without_reply(&decision.effect)?),
            None => None,
        };
        let params = [
            (&self.change.thread_id as _, Type::TEXT),
            (&generation as _, Type::TEXT),
            (&effect_id as _, Type::TEXT),
            (&head as _, Type::TEXT),
            (&effect as _, Type::TEXT),
        ];
        session.call(include_str!("write.sql"), &params).map(drop)
    }
}

/// A settled effect quotes the model's reply, which an encrypted store must not leave readable.
/// The policy asks only that something is there.
fn without_reply(effect: &Json) -> Result<String> {
    let malformed = |error| Error::invalid(format!("a budget's effect is malformed: {error}"));
    let mut fields: BTreeMap<String, &RawValue> =
        serde_json::from_str(effect.as_str()).map_err(malformed)?;
    if let Some(outcome) = fields
        .get_mut("outcome")
        .filter(|outcome| outcome.get() != "null")
    {
        *outcome = serde_json::from_str("{}").map_err(malformed)?;
    }
    serde_json::to_string(&fields).map_err(malformed)
}
