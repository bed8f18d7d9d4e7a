//! The requests of the long-term memory.

use serde::Deserialize;

use super::handle::Handle;
use super::operation::{Operation, Reply};
use crate::{Call, Error, ItemQuery, Json, Memory, PutOptions, Result, Store};

/// What any of the methods but `search` takes.
#[derive(Deserialize)]
struct Arguments {
    namespace: Vec<String>,
    #[serde(default)]
    key: String,
    #[serde(default)]
    value: Json,
    #[serde(flatten)]
    options: PutOptions,
}

impl Handle {
    pub(super) fn memory_request(&self, method: &str, json: &[u8]) -> Box<Operation> {
        match method {
            "put" => self.ask_memory(json, |memory, it: Arguments| {
                memory.put(&it.namespace, &it.key, &it.value, it.options)
            }),
            "get" => self.ask_memory(json, |memory, it: Arguments| {
                memory.get(&it.namespace, &it.key)
            }),
            "delete_item" => self.ask_memory(json, |memory, it: Arguments| {
                memory.delete_item(&it.namespace, &it.key)
            }),
            "list_namespaces" => self.ask_memory(json, |memory, it: Arguments| {
                memory.list_namespaces(&it.namespace)
            }),
            "delete_namespace" => self.ask_memory(json, |memory, it: Arguments| {
                memory.delete_namespace(&it.namespace)
            }),
            "search" => self.ask_memory(json, |memory, it: ItemQuery| memory.search(it)),
            _ => Operation::ended(Err(Error::invalid(format!("no method {method:?}")))),
        }
    }

    fn ask_memory<'a, A: Deserialize<'a>, T: serde::Serialize + Send + 'static>(
        &self,
        json: &'a [u8],
        method: impl FnOnce(Memory, A) -> Call<T>,
    ) -> Box<Operation> {
        let make = |store: &Store| -> Result<Call<T>> {
            let arguments = serde_json::from_slice(json);
            let arguments = arguments.map_err(|error| Error::invalid(error.to_string()))?;
            Ok(method(store.memory(), arguments))
        };
        self.operation(make, Reply::json)
    }
}
