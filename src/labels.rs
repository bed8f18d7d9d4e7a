//! Labels: a small JSON object that is kept with a family, and by which `threads` finds it.

use crate::db::batch::Change;
use crate::db::labels::SetLabels;
use crate::{Call, Json, Store, lineage};

impl Store {
    /// Replaces the labels of a thread's family. An empty object removes them.
    ///
    /// Another store's claim does not forbid this, so a conversation can be renamed while it runs.
    pub fn set_labels(&self, thread_id: &str, labels: Json) -> Call<()> {
        let (root, shared) = (lineage::root(thread_id), &self.pool.shared);
        let key = shared.key_for(shared.storage);
        let change = SetLabels::new(&root, &labels, key, &shared.key_ids);
        self.write(change.map(|it| Change::Side(Box::new(it))))
            .named("set_labels", Some(thread_id))
    }
}
