//! Managed budgets, with a policy that lives in C++.

use cxx::SharedPtr;

use super::convert::{text, thread};
use super::handle::Handle;
use super::operation::{Operation, Reply};
use super::types::shared::{self, BudgetIn, CheckpointIn, JournalOut, Policy};
use crate::{BudgetChange, Decision, Error, Journal, Json, Result, Store};

impl Handle {
    pub(super) fn requires_managed_budget(&self, thread_id: &[u8]) -> Box<Operation> {
        let make = |store: &Store| Ok(store.requires_managed_budget(thread(thread_id)?));
        self.operation(make, Reply::json)
    }

    pub(super) fn change_budget(
        &self,
        from: &BudgetIn,
        publish: &[CheckpointIn],
        policy: SharedPtr<Policy>,
    ) -> Box<Operation> {
        let named =
            |what, bytes| text(what, bytes).map(|name| (!name.is_empty()).then(|| name.to_owned()));
        self.write(|store| {
            let change = BudgetChange {
                thread_id: thread(from.thread_id)?.to_owned(),
                effect: named("budget generation", from.generation)?
                    .zip(named("effect id", from.effect_id)?),
                source_id: named("checkpoint id", from.source_id)?,
                publish: publish.first().map(TryInto::try_into).transpose()?,
            };
            Ok(store.change_budget(change, ask(policy)))
        })
    }
}

/// C++ keeps the reason for a refusal, and throws that in place of the error made here.
fn ask(policy: SharedPtr<Policy>) -> impl FnMut(Journal) -> Result<Decision> {
    move |journal| {
        let journal = JournalOut {
            head: journal.head.into_string(),
            effect: journal.effect.into_string(),
            obliged: journal.obliged,
            has_source: journal.source.is_some(),
            source: journal.source.map(Into::into).unwrap_or_default(),
        };
        let mut decision = shared::Decision::default();
        if !policy.decide(&journal, &mut decision) {
            return Err(Error::invalid("the budget's policy refused the change"));
        }
        Ok(Decision {
            head: Json::trusted(decision.head),
            effect: Json::trusted(decision.effect),
        })
    }
}
