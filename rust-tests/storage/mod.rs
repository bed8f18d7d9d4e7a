//! What is saved is what loads.

mod bulk_deletes;
mod changes;
mod damage;
mod encrypted;
mod exact;
pub mod model;
mod plans;
mod provider;
mod users_sql;
