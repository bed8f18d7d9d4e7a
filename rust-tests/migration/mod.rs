//! Opening databases of every shape, alone, in a race, and beside live writers.

mod foreign_rows;
mod format1;
mod live;
mod opening;
