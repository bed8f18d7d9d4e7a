//! Opening databases of every shape, alone, in a race, and beside live writers.

mod backups;
mod foreign_rows;
mod format1;
mod format2;
mod indexes;
mod live;
mod lost_triggers;
mod opening;
mod poolers;
mod rights;
mod stale_mirrors;
