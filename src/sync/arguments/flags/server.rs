//! The flags that only an rsync client or rrsync passes to a server. The help omits them.

use crate::sync::arguments::flag::Flag;

pub(in crate::sync::arguments) const SERVER: Flag = Flag::switch("server", |_, _| {});

pub(super) const FLAGS: &[Flag] = &[
    SERVER,
    Flag::switch("sender", |state, _| state.connection.is_sender = true),
    Flag::raw_value("confine-root", "DIR", |state, value| {
        state.connection.confinement_roots.push(value)
    }),
    Flag::switch("drop-D", |state, is_enabled| {
        state.options.rsync.drop_devices = is_enabled
    })
    .negatable(),
    // A client that sorts with qsort does not support incremental recursion.
    Flag::switch("use-qsort", |state, _| {
        state.options.rsync.no_incremental_recursion = true
    }),
];
