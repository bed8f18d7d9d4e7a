//! Managed budgets: the journal that NeoGraph 0.13 and later keep of a thread's model tokens.
//!
//! The rules are the engine's. The store only reads the journal, lets the engine's policy change
//! it, and writes it back, in one transaction under the thread's lock and in the engine's tables.

use crate::db::batch::{self, Change};
use crate::db::budgets::{self, BudgetEffect};
use crate::db::load::{self, Pick};
use crate::db::save::Save;
use crate::db::{Scope, Session, Transaction};
use crate::format::limits::check_name;
use crate::pool::Intent;
use crate::{Call, Checkpoint, Json, Result, Storage, Store};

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
            move |session: &mut Session| budgets::is_obliged(session, &thread_id)
        });
        self.read(body)
            .named("requires_managed_budget", Some(thread_id))
    }

    /// Stores what `policy` makes of a thread's journal, or nothing if it fails.
    ///
    /// `policy` is asked again if an attempt did not commit. Only its last decision takes effect.
    pub fn change_budget(
        &self,
        change: BudgetChange,
        mut policy: impl FnMut(Journal) -> Result<Decision> + Send + 'static,
    ) -> Call<()> {
        let (thread_id, mut transaction) = (change.thread_id.clone(), Transaction::default());
        let body = change.check().map(|()| {
            move |session: &mut Session| {
                transaction.run(session, Scope::Writing(&change.thread_id), |session| {
                    let decision = policy(change.read(session)?)?;
                    change.write(session, decision)
                })
            }
        });
        Call::once(&self.pool, Intent::Writes, body).named("change_budget", Some(&thread_id))
    }
}

impl BudgetChange {
    fn check(&self) -> Result<()> {
        check_name("thread id", &self.thread_id)?;
        if let Some((generation, id)) = &self.effect {
            check_name("budget generation", generation)?;
            check_name("effect id", id)?;
        }
        check_name("checkpoint id", self.source_id.as_deref().unwrap_or(""))
    }

    fn read(&self, session: &mut Session) -> Result<Journal> {
        let row = budgets::journal(session, &self.thread_id, self.effect.as_ref())?;
        let json = |column| row.get::<_, Option<String>>(column).map(Json::trusted);
        let source = match &self.source_id {
            Some(id) => load::one(session, Pick::InThread(&self.thread_id, id))?,
            None => None,
        };
        Ok(Journal {
            head: json("head").unwrap_or_default(),
            effect: json("effect").unwrap_or_default(),
            obliged: row.get("obliged"),
            source,
        })
    }

    fn write(&self, session: &mut Session, decision: Decision) -> Result<()> {
        let storage = session.shared.storage;
        if let Some(checkpoint) = self.publish.clone() {
            let save = Save::new(checkpoint, storage, &session.shared)?;
            batch::apply_all(session, vec![Change::Save(Box::new(save))])?;
        }
        let mut effect = (self.effect.clone()).map(|(generation, effect_id)| BudgetEffect {
            thread_id: self.thread_id.clone(),
            generation,
            effect_id,
            effect: decision.effect,
        });
        if let (Some(effect), Storage::Encrypted) = (&mut effect, storage) {
            effect.blank_reply()?;
        }
        let head = decision.head.as_str();
        budgets::write(session, &self.thread_id, Some(head), effect)
    }
}
